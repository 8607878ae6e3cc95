//! Random calls of the library, reopenings and steps of the clock, against a reference model.
//!
//! `PROPTEST_CASES=5000` runs more cases, and `PROPTEST_RNG_SEED=7` runs others.

#![expect(clippy::unwrap_used, reason = "a test fails by panicking")]

mod corners;
mod reference;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use reference::call::{Step, step};
use reference::{Driver, Memory};

/// From an open to a shutdown.
#[derive(Clone, Debug)]
struct Life {
    page_entries: u16,
    is_lazy: bool,
    steps: Vec<Step>,
}

fn life() -> impl Strategy<Value = Life> {
    (select(&[2, 4, 64][..]), any::<bool>(), vec(step(), 0..250))
        .prop_map(|(page_entries, is_lazy, steps)| Life { page_entries, is_lazy, steps })
}

fn start<'a>(memory: &'a mut Memory, life: &Life) -> Driver<'a> {
    let broker = memory.open(life.page_entries, 12 << 10, life.is_lazy).unwrap();
    assert!(!broker.recovery().was_unclean);
    Driver::new(memory, broker, life.is_lazy)
}

fn config() -> ProptestConfig {
    let given = ProptestConfig::default();
    ProptestConfig {
        cases: if std::env::var_os("PROPTEST_CASES").is_some() { given.cases } else { 40 },
        rng_seed: if given.rng_seed == RngSeed::Random {
            RngSeed::Fixed(3)
        } else {
            given.rng_seed
        },
        failure_persistence: None,
        ..given
    }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn every_result_is_what_the_model_predicts(lives in vec(life(), 1..5)) {
        let mut memory = Memory::new(0);
        for life in &lives {
            let mut driver = start(&mut memory, life);
            life.steps.iter().try_for_each(|step| driver.step(step))?;
            driver.shutdown()?;
        }
        start(&mut memory, &lives[0]).empty()?;
    }
}
