//! One run against one broker, from declaring its queues to deleting them.

use std::time::Duration;

use super::cpu::CpuMeter;
use super::routing::Topology;
use super::traffic::Traffic;
use super::{Figures, LoadError, Target, Workload};
use crate::Interrupt;
use crate::client::{Connection, Consumer, Publication, Publisher};
use crate::message::Pattern;

/// Runs the workload once on fresh queues, which it deletes whether or not the run succeeds.
pub fn run(
    workload: &Workload,
    target: &Target,
    interrupt: &Interrupt,
) -> Result<Figures, LoadError> {
    let topology = Topology::new(workload.routing);
    let queue_type = target.queue_type.unwrap_or(workload.queue_type);
    let measured = topology
        .declare(Connection::open(&target.endpoint)?, queue_type)
        .map_err(LoadError::from)
        .and_then(|()| measure(workload, target, &topology, interrupt));
    let deleted = Connection::open(&target.endpoint).and_then(|open| topology.delete(open));

    // Messages that are left over show lost acks, or duplicates behind the last delivery.
    let ((figures, expected), found) = (measured?, deleted?);
    if found == expected { Ok(figures) } else { Err(LoadError::Leftovers { expected, found }) }
}

/// Returns the figures, and how many messages the queues should still hold.
fn measure(
    workload: &Workload,
    target: &Target,
    topology: &Topology,
    interrupt: &Interrupt,
) -> Result<(Figures, u64), LoadError> {
    let pattern = Pattern::new(workload.seed, workload.size);
    let open_consumer = |number: u16| {
        let queues = workload.queues_of(number.into());
        let queues = queues.map(|queue| (queue, topology.queues[queue].as_str()));
        Consumer::open(&target.endpoint, queues, workload.acking())
    };
    let open_publisher = |publisher| {
        let publication = Publication {
            publisher,
            exchange: &topology.exchange,
            routing_keys: &topology.routing_keys,
            body_bytes: workload.size,
            persistent: !workload.transient,
            in_flight: workload.in_flight.into(),
            pattern: &pattern,
        };
        Publisher::open(&target.endpoint, &publication)
    };
    let mut consumers =
        (0..workload.consumers).map(open_consumer).collect::<Result<Vec<_>, _>>()?;
    let mut publishers =
        (0..workload.publishers).map(open_publisher).collect::<Result<Vec<_>, _>>()?;

    let own_meter = CpuMeter::start(std::process::id())?;
    let broker_meter = target.pid.map(CpuMeter::start).transpose()?;
    let outcome =
        Traffic::new(workload, &pattern, interrupt).run(&mut publishers, &mut consumers)?;
    let own_cpu = own_meter.used()?;
    let broker_cpu = broker_meter.map(|meter| meter.used()).transpose()?;

    outcome.reconcile()?;
    publishers.into_iter().try_for_each(Publisher::close)?;
    consumers.into_iter().try_for_each(Consumer::close)?;

    let deliveries = outcome.deliveries as f64;
    let microseconds_each = |cpu: Duration| cpu.as_secs_f64() * 1e6 / deliveries;
    let latency = &outcome.latency_nanoseconds;
    let milliseconds_at =
        |quantile| (!latency.is_empty()).then(|| latency.value_at_quantile(quantile) as f64 / 1e6);
    let figures = Figures {
        per_second: deliveries / outcome.elapsed.as_secs_f64(),
        generator_cpu_microseconds: microseconds_each(own_cpu),
        broker_cpu_microseconds: broker_cpu.map(microseconds_each),
        p50_milliseconds: milliseconds_at(0.5),
        p99_milliseconds: milliseconds_at(0.99),
    };
    Ok((figures, if workload.consumers == 0 { outcome.deliveries } else { 0 }))
}
