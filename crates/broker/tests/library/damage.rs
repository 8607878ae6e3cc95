//! A body that has rotted on the disk.

use std::fs;

use tempfile::TempDir;

use crate::support::*;

/// A broker on a directory where `write` has put three messages, of which the second has rotted.
fn rotted(write: impl Fn(&Broker, [&str; 3]) -> Outcome) -> Result<(TempDir, Broker), Error> {
    let (directory, victim) = (TempDir::new().unwrap(), "this body will rot");
    write(&Broker::open(&directory)?, ["before", victim, "after"])?;
    for path in fs::read_dir(&directory).unwrap().map(|entry| entry.unwrap().path()) {
        let mut bytes = fs::read(&path).unwrap();
        if let Some(start) = bytes.windows(victim.len()).position(|it| it == victim.as_bytes()) {
            bytes[start] ^= 1;
            fs::write(path, bytes).unwrap();
        }
    }
    Broker::open(&directory).map(|broker| (directory, broker))
}

fn fill_jobs(broker: &Broker, bodies: [&str; 3]) -> Outcome {
    broker.queue("jobs")?.send_batch(bodies).map(drop)
}

#[test]
fn a_receiver_gets_its_neighbours_and_the_damage_is_counted() {
    watch(|| {
        let (_directory, broker) = rotted(fill_jobs)?;
        let jobs = broker.queue("jobs")?;
        let out = [jobs.recv()?, jobs.recv()?];
        assert_eq!(texts(&out), ["before", "after"]);
        assert_eq!((counts(&jobs), broker.engine().damaged_count()), ([0, 2, 0], 1));
        Ok(())
    });
}

#[test]
fn a_subscriber_gets_its_neighbours() {
    watch(|| {
        let (_directory, broker) = rotted(fill_jobs)?;
        let (callback, seen) = recorder(&broker, "worker");
        broker.queue("jobs")?.subscribe(&callback)?;
        assert_eq!(next(&seen, 2), ["before", "after"]);
        Ok(())
    });
}

#[test]
fn a_reader_is_told_what_it_missed() {
    watch(|| {
        let (_directory, broker) =
            rotted(|broker, bodies| broker.stream("events")?.append_batch(bodies).map(drop))?;
        let mut reader = broker.stream("events")?.reader("audit")?;
        assert_eq!(texts(&reader.recv_batch(3)?), ["before"]);
        assert_fails!(reader.recv(), Error::Overtaken { missed: 1, resume_at: 2 });
        assert_eq!(reader.recv()?.body(), b"after");
        Ok(())
    });
}
