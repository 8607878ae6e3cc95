//! Queues by name and key, and their administration.

use std::thread;

use crate::support::*;

#[test]
fn a_send_creates_its_queue_and_a_drain_acks_what_is_ready() {
    watch(|| {
        let machine = Machine::new();
        let broker = machine.open()?;
        for message in ["a".into(), Message::new("later").delay(HOUR), "b".into()] {
            broker.send(("inbox", "ann"), message)?;
        }
        let broker = machine.cut_power(&broker)?;
        assert_eq!(drained(&broker, ("inbox", "ann")), ["a", "b"]);
        assert_eq!(counts(&machine.restart(&broker)?.queue(("inbox", "ann"))?), [0, 0, 1]);
        Ok(())
    });
}

#[test]
fn neither_a_drain_nor_a_refused_send_creates_a_queue() {
    watch(|| {
        let broker = Machine::new().builder().max_body_bytes(1).open("/data")?;
        assert_eq!(drained(&broker, ("inbox", "bob")), NOTHING);
        assert_fails!(
            broker.send(("inbox", "bob"), "long"),
            Error::Refused(Refusal::TooLarge { .. })
        );
        assert_eq!(broker.queues()?, []);
        Ok(())
    });
}

#[test]
fn names_and_keys_never_run_together() {
    watch(|| {
        let broker = Machine::new().open()?;
        let keyed = [("a.b", "c"), ("a", "b.c"), ("a.b.c", ""), ("", "a.b.c"), ("é", "1.é")];
        let mut names = Vec::from(keyed.map(QueueName::from));
        names.push("a.b.c".into());
        names.sort();
        names.iter().try_for_each(|name| broker.send(name, format!("{name:?}")).map(drop))?;
        assert_eq!(broker.queues()?, names);
        names.iter().for_each(|name| assert_eq!(drained(&broker, name), [format!("{name:?}")]));
        Ok(())
    });
}

#[test]
fn creating_and_deleting_can_be_repeated_and_are_durable() {
    watch(|| {
        let (machine, broker, jobs) = Machine::with_jobs()?;
        assert_eq!(
            [broker.create_queue("new")?, broker.create_queue("new")?],
            [Added::New, Added::Already]
        );
        assert_eq!(broker.delete_queue("jobs")?, Removed::Found);
        assert_eq!(broker.delete_queue("jobs")?, Removed::NotFound);
        assert_fails!(jobs.send("late"), Error::QueueClosed(_));
        assert_eq!(machine.cut_power(&broker)?.queues()?, ["new".into()]);
        Ok(())
    });
}

#[test]
fn a_name_that_cannot_be_is_refused() {
    watch(|| {
        let broker = Machine::new().open()?;
        assert_fails!(broker.queue(""), Error::Refused(Refusal::EmptyName));
        assert_fails!(broker.queue("amq.mine"), Error::Refused(Refusal::ReservedName(..)));
        assert_fails!(
            broker.queue(("a", "k".repeat(255))),
            Error::Refused(Refusal::NameTooLong(_))
        );
        Ok(())
    });
}

#[test]
fn a_drain_does_not_fail_when_its_queue_is_deleted_under_it() {
    watch(|| {
        let broker = Machine::new().open()?;
        let other = broker.clone();
        let churn = move || {
            (0..200).try_for_each(|_| other.send("q", "").and(other.delete_queue("q")).map(drop))
        };
        let churn = thread::spawn(churn);
        while !churn.is_finished() {
            assert!(broker.drain("q")?.len() <= 1);
        }
        churn.join().unwrap()
    });
}
