//! Counting, browsing, cancelling and purging.

use crate::support::*;

fn browsed(queue: &Queue) -> Vec<String> {
    queue.browse().map(|message| text(&message.unwrap())).collect()
}

/// Makes one message unacked, one ready and one delayed.
fn one_of_each(jobs: &Queue) -> Result<(Delivery, Vec<MessageId>), Error> {
    let ids =
        jobs.send_batch([Message::new("delayed").delay(HOUR), "out".into(), "ready".into()])?;
    Ok((jobs.recv()?, ids))
}

#[test]
fn browsing_shows_the_ready_and_then_the_delayed_and_changes_nothing() {
    watch(|| {
        let (_, _, jobs) = Machine::with_jobs()?;
        let _out = one_of_each(&jobs)?;
        assert_eq!(browsed(&jobs), ["ready", "delayed"]);
        assert_eq!(counts(&jobs), [1, 1, 1]);
        assert!(!jobs.recv()?.is_redelivered());
        Ok(())
    });
}

#[test]
fn only_a_message_that_is_not_out_can_be_cancelled() {
    watch(|| {
        let (_, _, jobs) = Machine::with_jobs()?;
        let (_out, ids) = one_of_each(&jobs)?;
        let outcomes: Vec<_> = ids.iter().map(|id| jobs.cancel(*id).unwrap()).collect();
        assert_eq!(outcomes, [Removed::Found, Removed::NotFound, Removed::Found]);
        for unknown in [ids[0], MessageId(0), MessageId(u64::MAX)] {
            assert_eq!(jobs.cancel(unknown)?, Removed::NotFound);
        }
        assert_eq!(counts(&jobs), [0, 1, 0]);
        Ok(())
    });
}

#[test]
fn a_purge_leaves_only_what_is_out() {
    watch(|| {
        let (_, _, jobs) = Machine::with_jobs()?;
        let _out = one_of_each(&jobs)?;
        assert_eq!((jobs.purge()?, counts(&jobs)), (2, [0, 1, 0]));
        Ok(())
    });
}

#[test]
fn a_cancel_deep_in_a_cold_backlog_survives_a_power_cut() {
    watch(|| {
        let (machine, broker, jobs) = Machine::with_jobs()?;
        let mut bodies = numbers(700);
        let ids = jobs.send_batch(&bodies)?;
        let broker = machine.restart(&broker)?;
        assert_eq!(broker.queue("jobs")?.cancel(ids[400])?, Removed::Found);
        bodies.remove(400);
        assert_eq!(browsed(&machine.cut_power(&broker)?.queue("jobs")?), bodies);
        Ok(())
    });
}
