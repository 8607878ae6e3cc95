//! A list of jobs that outlives its program, worked off by three threads.
//!
//! `cargo run -p leveret-deque --example deque`

use std::thread;

use leveret_deque::{Deque, DurableDeque, End, Error, Shared};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let directory = tempfile::tempdir()?;
    let mut jobs = DurableDeque::open(&directory)?;
    jobs.push(End::Back, &[b"resize", b"upload", b"notify"])?;
    jobs.push_front(b"urgent")?;
    jobs.close()?;

    let mut jobs = Shared::new(DurableDeque::open(&directory)?);
    println!("{} jobs survived", jobs.len()?);
    let workers = [1, 2, 3].map(|worker| {
        let jobs = jobs.clone();
        thread::spawn(move || work(worker, jobs))
    });
    for worker in workers {
        worker.join().map_err(|_| "a worker panicked")??;
    }
    Ok(())
}

fn work(worker: u8, mut jobs: impl Deque) -> Result<(), Error> {
    loop {
        match jobs.pop_front() {
            Ok(job) => println!("worker {worker}: {}", String::from_utf8_lossy(&job)),
            Err(Error::Empty) => return Ok(()),
            Err(error) => return Err(error),
        }
    }
}
