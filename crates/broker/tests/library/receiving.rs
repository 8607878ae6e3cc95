//! Blocking, timed and immediate receives.

use std::thread;
use std::time::Duration;

use crate::support::*;

#[test]
fn an_empty_queue_gives_nothing_to_a_try_or_after_a_timeout() {
    watch(|| {
        let (_, _, jobs) = Machine::with_jobs()?;
        let moment = Duration::from_millis(2);
        assert!(jobs.try_recv()?.is_none() && jobs.recv_timeout(moment)?.is_none());
        assert!(
            jobs.try_recv_batch(5)?.is_empty() && jobs.recv_batch_timeout(5, moment)?.is_empty()
        );
        assert!(jobs.recv_batch(0)?.is_empty());
        Ok(())
    });
}

#[test]
fn each_blocked_receiver_is_woken_by_a_message_of_its_own() {
    watch(|| {
        let (_, _, jobs) = Machine::with_jobs()?;
        let receive = |jobs: Queue| thread::spawn(move || jobs.recv().unwrap());
        let receivers = [(); 4].map(|()| receive(jobs.clone()));
        jobs.send("0")?;
        jobs.send_batch(["1", "2", "3"])?;
        let mut bodies = texts(&receivers.map(|receiver| receiver.join().unwrap()));
        bodies.sort();
        assert_eq!(bodies, numbers(4));
        Ok(())
    });
}

#[test]
fn a_batch_takes_what_is_ready_up_to_its_limit() {
    watch(|| {
        let (_, _, jobs) = Machine::with_jobs()?;
        jobs.send_batch(numbers(5))?;
        let (first, rest) = (jobs.recv_batch(3)?, jobs.recv_batch(usize::MAX)?);
        assert_eq!((texts(&first), rest.len()), (numbers(3), 2));
        first.ack()?;
        assert_eq!(counts(&jobs), [0, 2, 0]);
        Ok(())
    });
}

#[test]
fn a_body_is_lent_and_outlives_its_broker() {
    watch(|| {
        let (_, broker, jobs) = Machine::with_jobs()?;
        jobs.send("lent")?;
        let job = jobs.recv()?;
        let kept = Received::clone(&job);
        assert_eq!(kept.body().as_ptr(), job.body().as_ptr());
        broker.shutdown()?;
        assert_eq!(kept.body(), b"lent");
        Ok(())
    });
}

#[test]
fn a_try_waits_for_a_backlog_that_is_only_on_the_disk() {
    watch(|| {
        let (machine, broker, jobs) = Machine::with_jobs()?;
        jobs.send_batch(numbers(500))?;
        let jobs = machine.restart(&broker)?.queue("jobs")?;
        for expected in numbers(500) {
            let job = jobs.try_recv()?.unwrap();
            assert_eq!((text(&job), job.is_redelivered()), (expected, false));
            job.ack()?;
        }
        Ok(())
    });
}
