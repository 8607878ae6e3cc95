//! A queue's round-robin ring.

use crate::support::*;

#[test]
fn callbacks_queues_and_exchanges_take_turns() {
    watch(|| {
        let (_, broker, jobs) = Machine::with_jobs()?;
        let ((callback, seen), direct) = (recorder(&broker, "worker"), broker.queue("direct")?);
        let exchange = broker.exchange("x", ExchangeKind::Direct)?;
        exchange.bind(&broker.queue("routed")?, "jobs")?;
        let ring = [(&callback).into(), (&direct).into(), Target::from(&exchange)];
        ring.iter().try_for_each(|target| jobs.subscribe(target.clone()).map(drop))?;
        assert_eq!(jobs.subscribers(), ring);

        jobs.send_batch(numbers(6))?;
        jobs.close()?;
        assert_eq!(next(&seen, 2), ["0", "3"]);
        assert_eq!(
            [drained(&broker, "direct"), drained(&broker, "routed")],
            [["1", "4"], ["2", "5"]]
        );
        Ok(())
    });
}

#[test]
fn what_an_unsubscribed_callback_has_not_started_on_stays() {
    watch(|| {
        let (_, broker, jobs) = Machine::with_jobs()?;
        let (callback, seen, _gate) = gated(&broker, "slow", |_, _| Ok(()));
        jobs.subscribe(&callback)?;
        jobs.send_batch(["started", "a", "b"])?;
        assert_eq!(next(&seen, 1), ["started"]);
        assert_eq!(
            [jobs.unsubscribe(&callback)?, jobs.unsubscribe(&callback)?],
            [Removed::Found, Removed::NotFound]
        );
        assert_eq!(jobs.subscribers(), []);
        assert_eq!(drained(&broker, "jobs"), ["a", "b"]);
        Ok(())
    });
}

#[test]
fn a_subscriber_must_exist_and_be_another() {
    watch(|| {
        let (_, _, jobs) = Machine::with_jobs()?;
        assert_fails!(jobs.subscribe(&jobs), Error::SelfSubscription(_));
        assert_fails!(jobs.subscribe(Target::Callback("absent".into())), Error::NoCallback(_));
        assert_fails!(
            jobs.subscribe(Target::Queue("absent".into())),
            Error::Refused(Refusal::NotFound(_))
        );
        Ok(())
    });
}

#[test]
fn a_message_for_a_deleted_subscriber_waits_until_that_is_back() {
    watch(|| {
        let (machine, broker, jobs) = Machine::with_jobs()?;
        jobs.subscribe(&broker.queue("next")?)?;
        broker.delete_queue("next")?;
        jobs.send("kept")?;
        until(|| counts(&jobs) == [0, 0, 1]);
        let next = broker.queue("next")?;
        machine.clock.advance(SECOND);
        assert_eq!(next.recv()?.body(), b"kept");
        Ok(())
    });
}
