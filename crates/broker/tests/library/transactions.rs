//! Acks and sends that happen together or not at all.

use leveret_log::disk::Fault;

use crate::support::*;

#[test]
fn a_commit_reaches_queues_exchanges_and_streams() {
    watch(|| {
        let (_, broker, jobs) = Machine::with_jobs()?;
        let (unbound, events) =
            (broker.exchange("x", ExchangeKind::Fanout)?, broker.stream("events")?);
        jobs.send("old")?;
        let mut transaction = broker.transaction();
        transaction.ack(jobs.recv()?).send(&jobs, "new").publish(&unbound, "").append(&events, "");
        assert_eq!(counts(&jobs), [0, 1, 0]);
        let ids = transaction.commit()?;
        assert!(matches!(ids[..], [Some(_), None, Some(_)]));
        assert_eq!((counts(&jobs), events.offsets()?), ([1, 0, 0], 0..1));
        Ok(())
    });
}

#[test]
fn a_refused_commit_sends_nothing_and_returns_its_deliveries() {
    watch(|| {
        let (_, broker, jobs) = Machine::with_jobs()?;
        let (closed, (_, _, foreign)) = (broker.queue("closed")?, Machine::with_jobs()?);
        closed.close()?;
        jobs.send_batch(["a", "b"])?;
        let commit = |target: &Queue| {
            let mut transaction = broker.transaction();
            transaction.ack(jobs.recv()?).send(&jobs, "new").send(target, "new");
            transaction.commit()
        };
        assert_fails!(commit(&closed), Error::QueueClosed(_));
        assert_fails!(commit(&foreign), Error::OtherBroker);
        assert_eq!(counts(&jobs), [0, 0, 2]);
        Ok(())
    });
}

#[test]
fn a_lease_that_has_run_out_refuses_the_commit() {
    watch(|| {
        let (machine, broker, jobs) = Machine::with_jobs()?;
        jobs.send("slow")?;
        let mut transaction = broker.transaction();
        transaction.send(&jobs, "result").ack(jobs.with_lease(SECOND).recv()?);
        machine.clock.advance(SECOND);
        assert_fails!(transaction.commit(), Error::LeaseExpired);
        assert_eq!(drained(&broker, "jobs"), ["slow"]);
        Ok(())
    });
}

#[test]
fn a_power_cut_during_a_commit_leaves_the_message_in_one_place() {
    watch(|| {
        for seed in 0..24 {
            let machine = Machine::with_seed(seed);
            let broker = machine.open()?;
            let (from, to) = (broker.queue("from")?, broker.queue("to")?);
            from.send("job")?;
            let mut transaction = broker.transaction();
            transaction.ack(from.recv()?).send(&to, "job");
            machine.disk.fail_after(seed % 4, Fault::Halt);
            let is_confirmed = transaction.commit().is_ok();

            let broker = machine.cut_power(&broker)?;
            let held = ["from", "to"].map(|name| drained(&broker, name).len());
            assert!(held == [0, 1] || (held == [1, 0] && !is_confirmed), "seed {seed}: {held:?}");
        }
        Ok(())
    });
}
