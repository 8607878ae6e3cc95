//! A pool of workers on a typed queue, with retries and a queue for the jobs that keep failing.

use std::thread;
use std::time::Duration;

use leveret::{Broker, Error, QueueOptions, TypedQueue};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
struct Resize {
    photo: u32,
}

fn work(jobs: &TypedQueue<Resize>) -> Result<(), Error> {
    while let Some(job) = jobs.recv_timeout(Duration::from_millis(200))? {
        match (job.photo, job.delivery.attempts()) {
            (3, ..2) => job.delivery.retry_after(Duration::from_millis(10))?,
            (3, _) => job.delivery.reject()?,
            _ => println!("resized photo {}", job.ack()?.photo),
        }
    }
    Ok(())
}

fn main() -> Result<(), Error> {
    let broker = Broker::temporary()?;
    let jobs = broker.queue_with("jobs", QueueOptions::new().dead_letter_queue("failed"))?.typed();
    jobs.send_batch(&[1, 2, 3, 4].map(|photo| Resize { photo }))?;

    let workers = [jobs.clone(), jobs].map(|jobs| thread::spawn(move || work(&jobs)));
    for worker in workers {
        worker.join().expect("no worker panics")?;
    }
    for job in broker.queue("failed")?.browse() {
        println!("gave up on {}", String::from_utf8_lossy(job?.body()));
    }
    broker.shutdown()
}
