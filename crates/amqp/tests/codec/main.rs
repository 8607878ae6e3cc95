//! The codec against `amq-protocol`, an independent implementation, and against bad input.

#![cfg(test)]

mod content;
mod frames;
mod malformed;
mod methods;
mod pool;
mod tables;

use amq_protocol::frame::{AMQPFrame, gen_frame, parse_frame};
use leveret_amqp::codec::Frame;
use proptest::test_runner::{Config, RngSeed};

/// Runs the same cases every time, so a failure needs no file to reproduce.
fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// Checks that `amq-protocol` reads `bytes` as `theirs` and writes `theirs` as `bytes`.
fn assert_same_frame(bytes: &[u8], theirs: &AMQPFrame) {
    assert_eq!(parse_frame(bytes).unwrap(), (&[][..], theirs.clone()));
    assert_eq!(gen_frame(theirs)(Vec::new().into()).unwrap().write, bytes, "{theirs:?}");
}

fn whole_frame(bytes: &[u8]) -> Frame<'_> {
    let (frame, length) = Frame::parse(bytes, u32::MAX).unwrap().unwrap();
    assert_eq!(length, bytes.len());
    frame
}
