//! A named reader resumes after a restart.

use std::path::Path;

use leveret::{Broker, Error, Retention};

fn run(directory: &Path, readings: &[&str]) -> Result<(), Error> {
    let broker = Broker::open(directory)?;
    let sensor = broker.stream_with("sensor", Retention::new().max_bytes(1 << 20))?;
    sensor.append_batch(readings)?;

    let mut uploader = sensor.reader("uploader")?;
    println!("resuming at {}, {} behind", uploader.offset(), uploader.lag()?);
    for reading in uploader.recv_batch(2)? {
        println!("{}: {}", reading.offset(), String::from_utf8_lossy(reading.body()));
    }
    uploader.commit()?;
    broker.shutdown()
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let directory = tempfile::tempdir()?;
    run(directory.path(), &["20.1", "20.4", "20.9"])?;
    run(directory.path(), &["21.3"])?;
    Ok(())
}
