//! Many threads at once.

use std::thread;

use crate::support::*;

const SENDERS: u8 = 4;
const EACH: u8 = 250;

fn send_all(jobs: &Queue, sender: u8) -> Outcome {
    (0..EACH).try_for_each(|number| match number % 3 {
        0 => jobs.send([sender, number]).map(drop),
        1 => jobs.send_batch([[sender, number]]).map(drop),
        _ => jobs.send_pipelined([sender, number]).map(drop),
    })
}

/// Receives until the queue is closed. Short timeouts make it give up wakes that others need.
fn receive_all(jobs: &Queue, most: usize) -> Vec<Vec<u8>> {
    let (mut bodies, timeout) = (Vec::new(), if most == 1 { HOUR } else { SECOND / 5000 });
    while let Ok(batch) = jobs.recv_batch_timeout(most, timeout) {
        bodies.extend(batch.iter().map(|job| job.body().to_vec()));
        batch.ack().unwrap();
    }
    bodies
}

#[test]
fn nothing_is_lost_doubled_or_reordered() {
    watch(|| {
        let (_, _, jobs) = Machine::with_jobs()?;
        let spawn = |most, jobs: Queue| thread::spawn(move || receive_all(&jobs, most));
        let receivers = [1, 1, 2, 7].map(|most| spawn(most, jobs.clone()));
        thread::scope(|scope| {
            let jobs = &jobs;
            (0..SENDERS).for_each(|it| _ = scope.spawn(move || send_all(jobs, it).unwrap()));
        });
        until(|| counts(&jobs) == [0, 0, 0]);
        jobs.close()?;

        let received = receivers.map(|receiver| receiver.join().unwrap());
        for (bodies, sender) in received.iter().flat_map(|it| (0..SENDERS).map(move |by| (it, by)))
        {
            assert!(bodies.iter().filter(|body| body[0] == sender).is_sorted());
        }
        let mut all = received.concat();
        all.sort();
        assert!(
            all.into_iter().eq((0..SENDERS).flat_map(|by| (0..EACH).map(move |it| vec![by, it])))
        );
        Ok(())
    });
}

#[test]
fn a_shutdown_amid_senders_and_subscribers_keeps_each_confirmed_message_once() {
    watch(|| {
        let (machine, broker, jobs) = Machine::with_jobs()?;
        let moved = broker.queue("moved")?;
        jobs.subscribe(&moved)?;
        let send = |sender: u8, jobs: Queue| {
            let bodies = (0..).map(move |number| format!("{sender} {number}"));
            thread::spawn(move || Vec::from_iter(bodies.take_while(|it| jobs.send(it).is_ok())))
        };
        let senders = [0, 1, 2].map(|sender| send(sender, jobs.clone()));
        until(|| counts(&moved)[0] > 100);
        let broker = machine.restart(&broker)?;

        let mut held = [drained(&broker, "jobs"), drained(&broker, "moved")].concat();
        let mut confirmed = senders.map(|sender| sender.join().unwrap()).concat();
        held.sort();
        confirmed.sort();
        assert_eq!(held, confirmed);
        Ok(())
    });
}
