//! Start-up code that runs more than once.

use crate::support::*;

/// Returns what its bind and its subscribe did.
fn start(broker: &Broker) -> Result<[Added; 2], Error> {
    let order = Order::lanes([Lane::Fifo, Lane::Lifo], |_| 0);
    let options = QueueOptions::new().ttl(HOUR).dead_letter_queue("dead").order(order);
    let jobs = broker.queue_with("jobs", options)?;
    broker.stream_with("events", Retention::new().max_age(HOUR).max_bytes(1 << 20))?;
    let worker = broker
        .callback("worker", |broker, job| Ok(broker.send("done", job.body()).map(drop)?))?;
    Ok([broker.exchange("x", ExchangeKind::Fanout)?.bind(&jobs, "")?, jobs.subscribe(&worker)?])
}

#[test]
fn it_runs_unchanged_in_the_same_program_and_after_a_restart() {
    watch(|| {
        let machine = Machine::new();
        let broker = machine.open()?;
        assert_eq!([start(&broker)?, start(&broker)?], [[Added::New; 2], [Added::Already; 2]]);
        let broker = machine.restart(&broker)?;
        assert_eq!(
            [start(&broker)?, start(&broker)?],
            [[Added::Already, Added::New], [Added::Already; 2]]
        );

        broker.exchange("x", ExchangeKind::Fanout)?.publish("once")?;
        broker.queue("jobs")?.close()?;
        assert_eq!(drained(&broker, "done"), ["once"]);
        assert_eq!(broker.queues()?, ["dead", "done", "jobs"].map(QueueName::from));
        Ok(())
    });
}

#[test]
fn a_changed_declaration_is_refused_with_the_difference() {
    watch(|| {
        let broker = Machine::new().open()?;
        start(&broker)?;
        let changed = broker.queue_with("jobs", QueueOptions::new().ttl(SECOND));
        assert_fails!(changed, Error::Refused(Refusal::Inequivalent { name: "x-message-ttl", .. }));
        let changed = broker.exchange("x", ExchangeKind::Topic);
        assert_fails!(changed, Error::Refused(Refusal::Inequivalent { name: "type", .. }));
        assert_fails!(broker.queue("events"), Error::Refused(Refusal::IsStream(_)));
        assert_fails!(broker.drain("events"), Error::Refused(Refusal::IsStream(_)));
        assert_fails!(broker.stream("jobs"), Error::Refused(Refusal::NotStream(_)));
        Ok(())
    });
}
