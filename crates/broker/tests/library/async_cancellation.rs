//! Futures that are dropped before they are done.

use std::pin::pin;

use futures_util::FutureExt;
use tokio::task::yield_now;

use crate::support::*;

/// Gives up on `future` after some turns of the runtime.
async fn within<T>(turns: usize, future: impl Future<Output = T>) -> Option<T> {
    let give_up = async {
        for _ in 0..turns {
            yield_now().await;
        }
    };
    tokio::select! {
        biased;
        value = future => Some(value),
        () = give_up => None,
    }
}

#[test]
fn a_receive_that_is_woken_and_dropped_passes_the_wake_on() {
    watch(|| {
        let (_, _, jobs) = Machine::with_jobs()?;
        on_runtime(async move {
            let mut first = Box::pin(jobs.recv_async());
            assert!(first.as_mut().now_or_never().is_none());
            let waiting = jobs.clone();
            let second = tokio::spawn(async move { waiting.recv_async().await });
            yield_now().await;
            jobs.send("job")?;
            drop(first);
            assert_eq!(second.await.unwrap()?.body(), b"job");
            Ok(())
        })
    });
}

#[test]
fn receives_that_lose_a_select_during_cold_reads_take_nothing() {
    watch(|| {
        let (machine, broker, jobs) = Machine::with_jobs()?;
        jobs.send_batch(numbers(100))?;
        broker.stream("events")?.append_batch(numbers(100))?;
        let broker = machine.restart(&broker)?;
        on_runtime(async move {
            let (jobs, mut reader) =
                (broker.queue("jobs")?, broker.stream("events")?.reader("audit")?);
            for (turns, expected) in (0..3).cycle().zip(numbers(100)) {
                let job = match within(turns, jobs.recv_async()).await {
                    Some(job) => job?,
                    None => jobs.recv_async().await?,
                };
                let event = match within(turns, reader.recv_async()).await {
                    Some(event) => event?,
                    None => reader.recv_async().await?,
                };
                assert_eq!([text(&job), text(&event)], [&*expected; 2]);
                assert_eq!((job.attempts(), job.is_redelivered()), (0, false));
                job.ack()?;
            }
            Ok(())
        })
    });
}

#[test]
fn a_dropped_drain_takes_all_or_nothing() {
    watch(|| {
        let (machine, broker, jobs) = Machine::with_jobs()?;
        jobs.send_batch(numbers(100))?;
        let broker = machine.restart(&broker)?;
        on_runtime(async move {
            let first =
                within(1, broker.drain_async("jobs")).await.transpose()?.unwrap_or_default();
            let all = [first, broker.drain_async("jobs").await?].concat();
            assert_eq!(Vec::from_iter(all.iter().map(text)), numbers(100));
            Ok(())
        })
    });
}

#[test]
fn a_send_is_made_whole_at_its_first_poll_and_not_before() {
    watch(|| {
        let (_, _, jobs) = Machine::with_jobs()?;
        drop(jobs.send_async("never polled"));
        let _ = pin!(jobs.send_batch_async(["a", "b"])).now_or_never();
        assert_eq!(counts(&jobs), [2, 0, 0]);
        Ok(())
    });
}
