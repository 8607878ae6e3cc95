//! The README's example. `main` is public so that a test can run it.

use leveret::Broker;

#[doc(hidden)]
pub fn main() -> Result<(), leveret::Error> {
    let broker = Broker::open("queue-data")?;
    let jobs = broker.queue("jobs")?;

    // Each send returns once the message is on the disk.
    jobs.send("resize photo 17")?;
    jobs.send("resize photo 18")?;

    // Until it is acked, a job survives a crash and is delivered again.
    while let Some(job) = jobs.try_recv()? {
        println!("{}", String::from_utf8_lossy(job.body()));
        job.ack()?;
    }
    broker.shutdown()
}
