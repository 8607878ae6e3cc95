//! Closing and discarding queues.

use std::thread;

use crate::support::*;

#[test]
fn a_close_refuses_sends_and_hands_over_more_than_a_mailbox() {
    watch(|| {
        let (_, broker, jobs) = Machine::with_jobs()?;
        let (callback, seen, gate) = gated(&broker, "slow", |_, _| Ok(()));
        jobs.subscribe(&callback)?;
        jobs.send_batch(numbers(4200))?;
        let closing = jobs.clone();
        let close = thread::spawn(move || closing.close());
        until(|| jobs.send_batch(NOTHING).is_err());
        drop(gate);
        close.join().unwrap()?;
        assert_eq!(Vec::from_iter(seen.try_iter()), numbers(4200));
        assert_eq!(counts(&broker.queue("jobs")?), [0, 0, 0]);
        Ok(())
    });
}

#[test]
fn without_subscribers_durable_messages_stay_and_a_transient_queue_goes() {
    watch(|| {
        let (_, broker, jobs) = Machine::with_jobs()?;
        let scratch = broker.queue_with("scratch", QueueOptions::new().transient())?;
        for queue in [&jobs, &scratch] {
            queue.send("held")?;
            queue.close()?;
            assert_fails!(queue.try_recv(), Error::QueueClosed(_));
            queue.close()?;
        }
        assert_eq!(broker.queues()?, ["jobs".into()]);
        assert_eq!(broker.queue("jobs")?.recv()?.body(), b"held");
        Ok(())
    });
}

#[test]
fn a_subscriber_that_fails_does_not_hold_up_a_close_or_lose_the_message() {
    watch(|| {
        let (_, broker, jobs) = Machine::with_jobs()?;
        jobs.subscribe(&broker.callback("failing", |_, _| Err("no".into()))?)?;
        jobs.send("kept")?;
        jobs.close()?;
        assert_eq!(counts(&broker.queue("jobs")?), [0, 0, 1]);
        Ok(())
    });
}

#[test]
fn an_exchange_that_goes_on_sending_does_not_hold_up_a_close() {
    watch(|| {
        let (_, broker, jobs) = Machine::with_jobs()?;
        let echo = broker.exchange("echo", ExchangeKind::Fanout)?;
        echo.bind(&jobs, "")?;
        jobs.subscribe(&echo)?;
        jobs.send("round and round")?;
        jobs.close()?;
        let jobs = broker.queue("jobs")?;
        until(|| counts(&jobs) == [1, 0, 0]);
        Ok(())
    });
}

#[test]
fn a_discard_does_not_wait_for_a_busy_subscriber() {
    watch(|| {
        let (machine, broker, jobs) = Machine::with_jobs()?;
        let (callback, seen, gate) = gated(&broker, "busy", |_, _| Ok(()));
        jobs.subscribe(&callback)?;
        jobs.send_batch(["started", "dropped"])?;
        next(&seen, 1);
        jobs.discard()?;
        drop(gate);
        assert_eq!(machine.cut_power(&broker)?.queues()?, []);
        assert_eq!(Vec::from_iter(seen), NOTHING);
        Ok(())
    });
}

#[test]
fn a_close_or_a_discard_wakes_the_receivers_of_every_handle() {
    watch(|| {
        let broker = Machine::new().open()?;
        for end in [Queue::close, Queue::discard] {
            let waiting = broker.queue("jobs")?;
            let receiver = thread::spawn(move || waiting.recv());
            end(&broker.queue("jobs")?)?;
            assert_fails!(receiver.join().unwrap(), Error::QueueClosed(_));
        }
        Ok(())
    });
}
