//! What a stream keeps.

use crate::support::*;

#[test]
fn a_reader_that_age_has_passed_is_told_once_even_after_a_restart() {
    watch(|| {
        let (machine, broker, _) = Machine::with_jobs()?;
        let events = broker.stream_with("events", Retention::new().max_age(2 * HOUR))?;
        events.append_batch(["a", "b"])?;
        events.reader("slow")?.commit()?;
        machine.clock.advance(HOUR);
        events.append("c")?;
        machine.clock.advance(HOUR);
        assert_eq!(events.offsets()?, 2..3);

        let events = machine.restart(&broker)?.stream("events")?;
        let mut slow = events.reader("slow")?;
        assert_fails!(slow.recv(), Error::Overtaken { missed: 2, resume_at: 2 });
        assert_eq!(texts(&[slow.recv()?, events.reader("new")?.recv()?]), ["c", "c"]);
        Ok(())
    });
}

#[test]
fn the_oldest_go_while_the_stream_is_over_its_size() {
    watch(|| {
        let events =
            Machine::new().open()?.stream_with("events", Retention::new().max_bytes(3500))?;
        let mut reader = events.reader("slow")?;
        events.append_batch([[0; 1000]; 10])?;
        assert_eq!(events.offsets()?, 7..10);
        assert_fails!(reader.try_recv(), Error::Overtaken { missed: 7, resume_at: 7 });
        events.append([0; 5000])?;
        assert_eq!(events.offsets()?, 10..11);
        Ok(())
    });
}

#[test]
fn offsets_go_on_after_everything_has_gone() {
    watch(|| {
        let (machine, broker, _) = Machine::with_jobs()?;
        broker.stream_with("events", Retention::new().max_age(SECOND))?.append("gone")?;
        machine.clock.advance(SECOND);
        let events = machine.restart(&broker)?.stream("events")?;
        assert_eq!((events.offsets()?, events.reader("new")?.seek(Seek::Last)?), (1..1, 1));
        assert_eq!(events.append("next")?, 1);
        Ok(())
    });
}
