//! The crash simulator: the real log, store and broker on a simulated disk and clock.
//!
//! A seed drives a workload, faults and crashes. After each recovery the broker must hold exactly
//! what the model held at some commit, no older than the last that was synced.
//! `LEVERET_SEEDS=1000..2000` picks other seeds than the quick set.

#![expect(clippy::unwrap_used, reason = "a test fails by panicking")]

mod model;
mod recovery;
mod workload;
mod world;

use std::ops::Range;
use std::panic;

use world::World;

const QUICK_SEEDS: Range<u64> = 0..60;
const CRASHES_PER_SEED: u32 = 12;

fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("LEVERET_SEEDS") else { return QUICK_SEEDS };
    let (start, end) = text.split_once("..").expect("LEVERET_SEEDS looks like 0..100");
    start.parse().unwrap()..end.parse().unwrap()
}

#[test]
fn every_recovery_matches_the_model() {
    for seed in seeds() {
        let run =
            || (0..CRASHES_PER_SEED).fold(World::new(seed), |world, _| world.live_and_crash());
        assert!(
            panic::catch_unwind(run).is_ok(),
            "repeat it with LEVERET_SEEDS={seed}..{}",
            seed + 1
        );
    }
}
