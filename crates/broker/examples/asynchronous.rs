//! Tasks send, and a stream of deliveries receives.

use futures_util::StreamExt;
use leveret::{Broker, Error};

#[tokio::main]
async fn main() -> Result<(), Error> {
    let jobs = Broker::temporary()?.queue("jobs")?;
    let senders = [1, 2, 3].map(|number| {
        let jobs = jobs.clone();
        tokio::spawn(async move { jobs.send_async(format!("job {number}")).await })
    });

    let mut deliveries = jobs.deliveries().take(senders.len());
    while let Some(job) = deliveries.next().await.transpose()? {
        println!("{}", String::from_utf8_lossy(job.body()));
        job.ack()?;
    }
    for sender in senders {
        sender.await.expect("no sender panics")?;
    }
    Ok(())
}
