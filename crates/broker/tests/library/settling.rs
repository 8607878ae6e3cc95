//! Acks, retries, leases, and deliveries that are dropped.

use std::thread;
use std::time::Duration;

use crate::support::*;

#[test]
fn a_requeue_keeps_its_place_and_a_retry_goes_to_the_back() {
    watch(|| {
        let (machine, broker, jobs) = Machine::with_jobs()?;
        jobs.send_batch(["a", "b", "c"])?;
        jobs.recv()?.requeue()?;
        let again = jobs.recv()?;
        assert_eq!((again.body(), again.is_redelivered()), (&b"a"[..], true));
        again.retry_after(HOUR)?;
        jobs.recv()?.reject()?;
        assert_eq!(counts(&jobs), [1, 0, 1]);

        let broker = machine.restart(&broker)?;
        machine.clock.advance(HOUR);
        let batch = broker.queue("jobs")?.recv_batch(3)?;
        assert_eq!(texts(&batch), ["c", "a"]);
        assert_eq!(batch[1].attempts(), 1);
        Ok(())
    });
}

#[test]
fn a_job_that_panics_its_worker_comes_back_after_a_growing_pause() {
    watch(|| {
        let (machine, _, jobs) = Machine::with_jobs()?;
        let (id, tick) = (jobs.send("poison")?, Duration::from_millis(1));
        for pause in [100, 200, 400].map(Duration::from_millis) {
            let worker = jobs.clone();
            let crash = move || worker.recv().map(|job| panic!("cannot do {}", job.id()));
            assert!(thread::spawn::<_, Outcome>(crash).join().is_err());
            machine.clock.advance(pause - tick);
            assert_eq!(counts(&jobs), [0, 0, 1]);
            machine.clock.advance(tick);
            assert_eq!(counts(&jobs), [1, 0, 0]);
        }
        let job = jobs.recv()?;
        assert_eq!((job.id(), job.attempts()), (id, 3));
        Ok(())
    });
}

#[test]
fn a_lease_holds_while_it_is_extended_and_then_passes_the_job_on() {
    watch(|| {
        let (machine, _, jobs) = Machine::with_jobs()?;
        jobs.send("slow")?;
        let first = jobs.with_lease(2 * SECOND).recv()?;
        for _ in 0..3 {
            machine.clock.advance(SECOND);
            first.extend_lease(2 * SECOND)?;
        }
        machine.clock.advance(2 * SECOND);
        let second = jobs.try_recv()?.unwrap();
        assert_fails!(first.extend_lease(SECOND), Error::LeaseExpired);
        assert_fails!(first.ack(), Error::LeaseExpired);
        assert_eq!((counts(&jobs), second.attempts()), ([0, 1, 0], 1));
        Ok(())
    });
}

#[test]
fn a_batch_acks_those_whose_leases_still_run() {
    watch(|| {
        let (machine, _, jobs) = Machine::with_jobs()?;
        jobs.send_batch(["late", "in time"])?;
        let batch = jobs.with_lease(SECOND).recv_batch(2)?;
        batch[1].extend_lease(HOUR)?;
        machine.clock.advance(SECOND);
        assert_fails!(batch.ack(), Error::LeaseExpired);
        assert_eq!((counts(&jobs), text(&*jobs.recv()?)), ([1, 0, 0], "late".into()));
        Ok(())
    });
}
