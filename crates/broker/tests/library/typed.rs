//! Queues of serde types.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::support::*;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Resize {
    photo: u64,
}

#[derive(Debug, PartialEq, Deserialize)]
struct NewerResize {
    photo: u64,
    width: Option<u32>,
}

#[test]
fn json_is_the_default_and_a_new_field_strands_no_job() {
    watch(|| {
        let (_, _, jobs) = Machine::with_jobs()?;
        jobs.typed().send(&Resize { photo: 17 })?;
        let job = jobs.typed::<NewerResize>().recv()?;
        assert_eq!(job.delivery.body(), br#"{"photo":17}"#);
        assert_eq!(job.ack()?, NewerResize { photo: 17, width: None });
        Ok(())
    });
}

#[test]
fn bincode_is_a_choice_and_refuses_a_longer_body() {
    watch(|| {
        let (_, _, jobs) = Machine::with_jobs()?;
        let typed = jobs.typed_as::<Resize, Bincode>();
        typed.send_batch(&[Resize { photo: 17 }])?;
        jobs.send([17, 0])?;
        let mut batch = typed.recv_batch(2)?;
        assert_fails!(batch.remove(1), RecvError::Undecodable { .. });
        let job = batch.remove(0)?;
        assert_eq!((job.photo, job.delivery.body()), (17, &[17][..]));
        Ok(())
    });
}

#[test]
fn a_message_that_does_not_decode_comes_raw_and_blocks_nothing() {
    watch(|| {
        let (machine, _, jobs) = Machine::with_jobs()?;
        let typed = jobs.typed::<Resize>();
        jobs.send("not json")?;
        typed.send_pipelined(&Resize { photo: 1 })?.wait()?;
        assert_fails!(typed.recv().map_err(Error::from), Error::Format { action: "decode", .. });
        assert_eq!(typed.try_recv()?.unwrap().ack()?.photo, 1);

        machine.clock.advance(SECOND);
        let Err(RecvError::Undecodable { delivery, .. }) = typed.recv() else {
            panic!("it decoded")
        };
        assert_eq!(delivery.body(), b"not json");
        delivery.reject()?;
        assert_eq!(counts(&jobs), [0, 0, 0]);
        Ok(())
    });
}

#[test]
fn a_value_that_does_not_encode_sends_nothing() {
    watch(|| {
        let (_, _, jobs) = Machine::with_jobs()?;
        let values = [BTreeMap::new(), BTreeMap::from([((1, 2), 3)])];
        assert_fails!(jobs.typed().send_batch(&values), Error::Format { action: "encode", .. });
        assert_eq!(counts(&jobs), [0, 0, 0]);
        Ok(())
    });
}
