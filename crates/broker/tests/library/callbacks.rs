//! Callbacks that fail, or call back into the broker.

use std::sync::mpsc::channel;

use crate::support::*;

/// Makes `function` the one subscriber of `jobs`, and sends it `a` and `b`.
fn serve(
    function: impl FnMut(&Broker, &Received) -> CallbackResult + Send + 'static,
) -> Result<(Machine, Broker, Queue), Error> {
    let (machine, broker, jobs) = Machine::with_jobs()?;
    jobs.send_batch(["a", "b"])?;
    jobs.subscribe(&broker.callback("worker", function)?)?;
    Ok((machine, broker, jobs))
}

struct PanicsWhenDropped;

impl Drop for PanicsWhenDropped {
    fn drop(&mut self) {
        panic!("a bug in a destructor");
    }
}

#[test]
fn a_panic_or_an_error_retries_the_message_after_a_pause() {
    watch(|| {
        let (machine, _, jobs) = serve(|_, message| match (message.attempts(), message.body()) {
            (0, b"a") => panic!("a bug"),
            (0, _) => Err("not now".into()),
            _ => Ok(()),
        })?;
        until(|| counts(&jobs) == [0, 0, 2]);
        machine.clock.advance(SECOND);
        until(|| counts(&jobs) == [0, 0, 0]);
        Ok(())
    });
}

#[test]
fn a_callback_sends_and_receives() {
    watch(|| {
        let (_, broker, _) = serve(|broker, message| {
            let answer = broker.queue("answers")?.recv()?;
            broker.send("out", [message.body(), answer.body()].concat())?;
            Ok(answer.ack()?)
        })?;
        let (answers, out) = (broker.queue("answers")?, broker.queue("out")?);
        answers.send_batch(["1", "2"])?;
        assert_eq!(texts(&[out.recv()?, out.recv()?]), ["a1", "b2"]);
        Ok(())
    });
}

#[test]
fn a_callback_closes_its_own_queue_and_still_gets_the_rest() {
    watch(|| {
        let (_, broker, jobs) = serve(|broker, message| {
            broker.queue("jobs")?.close()?;
            Ok(broker.send("out", message.body()).map(drop)?)
        })?;
        until(|| jobs.counts().is_err());
        assert_eq!(drained(&broker, "out"), ["a", "b"]);
        Ok(())
    });
}

#[test]
fn a_callback_unsubscribes_itself() {
    watch(|| {
        let itself = || Target::Callback("worker".into());
        let (_, broker, jobs) =
            serve(move |broker, _| Ok(broker.queue("jobs")?.unsubscribe(itself()).map(drop)?))?;
        until(|| counts(&jobs) == [1, 0, 0]);
        assert_eq!(drained(&broker, "jobs"), ["b"]);
        Ok(())
    });
}

#[test]
fn a_callback_replaces_itself() {
    watch(|| {
        let (_, broker, _) = serve(|broker, _| {
            broker.callback("worker", |broker, message| {
                Ok(broker.send("new", message.body()).map(drop)?)
            })?;
            Ok(())
        })?;
        assert_eq!(broker.queue("new")?.recv()?.body(), b"b");
        Ok(())
    });
}

#[test]
fn a_replaced_function_is_dropped_at_once_even_if_that_panics() {
    watch(|| {
        let (alive, dropped) = channel::<()>();
        let captured = (alive, PanicsWhenDropped);
        let (_, broker, jobs) =
            serve(move |_, _| Ok(captured.0.send(()).map(|()| _ = &captured)?))?;
        until(|| counts(&jobs) == [0, 0, 0]);
        let (_, seen) = recorder(&broker, "worker");
        assert_eq!(dropped.iter().count(), 2);
        jobs.send("c")?;
        assert_eq!(next(&seen, 1), ["c"]);
        Ok(())
    });
}

#[test]
fn a_callback_opens_and_shuts_down_another_broker() {
    watch(|| {
        let other = Machine::new();
        let (_, _, jobs) = serve(move |_, _| {
            let broker = other.open()?;
            recorder(&broker, "inner");
            Ok(other.restart(&broker).map(drop)?)
        })?;
        until(|| counts(&jobs)[1] == 0);
        assert_eq!(counts(&jobs), [0, 0, 0]);
        Ok(())
    });
}
