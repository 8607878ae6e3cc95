//! What the unit tests share.

use proptest::test_runner::{Config, RngSeed};

/// Runs the same cases every time, so a failure needs no file to reproduce.
pub fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
