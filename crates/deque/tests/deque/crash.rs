//! Random operations against a `VecDeque`, on a disk that fails, halts and loses power.
//!
//! What returned is there after the crash. What failed took effect whole or not at all, and a pop
//! that may have taken effect handed over its item.

use std::collections::VecDeque;

use fastrand::Rng;
use leveret_deque::{Deque, DurableDeque, End, Error};
use leveret_log::disk::{Fault, SimulatedDisk};

use crate::support::*;

type Model = VecDeque<Vec<u8>>;

/// Runs one operation on both. After an error, `model` is what the operation may have left.
fn step(deque: &mut DurableDeque, model: &mut Model, random: &mut Rng) -> Result<(), Error> {
    let end = if random.bool() { End::Front } else { End::Back };
    match random.u8(..200) {
        0 => {
            model.clear();
            deque.clear()?;
        }
        1..30 if !model.is_empty() => {
            let index = random.usize(..model.len());
            assert_eq!(deque.get(index as u64)?, model[index]);
        }
        1..100 => {
            let items: Vec<_> = (0..random.usize(1..4))
                .map(|_| item(random.u64(..1 << 32)).repeat(random.usize(..20)))
                .collect();
            for item in items.iter().cloned() {
                if end == End::Front { model.push_front(item) } else { model.push_back(item) }
            }
            push_all(deque, end, &items)?;
        }
        _ => {
            let mut take = || if end == End::Front { model.pop_front() } else { model.pop_back() };
            match deque.pop(end) {
                Ok(item) => assert_eq!(Some(item), take()),
                Err(Error::Empty) => assert_eq!(None, take()),
                Err(Error::PopInDoubt { item, cause }) => {
                    assert_eq!(Some(item), take());
                    return Err(cause.into());
                }
                Err(error) => return Err(error),
            }
        }
    }
    Ok(())
}

fn run(seed: u64) {
    let (disk, mut random) = (SimulatedDisk::new(seed), Rng::with_seed(seed));
    let options = options(4096 << random.u8(..3), random.u16(2..6));
    let mut possible = [Model::new(), Model::new()];
    for _ in 0..12 {
        let fault = if random.bool() { Fault::Halt } else { Fault::Error };
        let calls = if random.u8(..4) == 0 { 20 } else { 400 };
        disk.fail_after(random.u64(..calls), fault);
        if let Ok(mut deque) = open_on(&disk, options.clone())
            && let Ok(found) = deque.list()
        {
            let mut model = Model::from(found);
            assert!(possible.contains(&model), "seed {seed}");
            let mut steps = 0..400;
            let error = loop {
                // The log shrugs off an error in a write that was only a speed-up.
                if steps.next().is_none() {
                    disk.halt();
                }
                possible[0].clone_from(&model);
                if let Err(error) = step(&mut deque, &mut model, &mut random) {
                    break error;
                }
            };
            possible[1] = model;
            assert!(matches!(error, Error::Storage(_)), "seed {seed}: {error}");
            assert!(deque.len().is_err(), "seed {seed}: a deque in doubt answered");
        }
        if random.bool() { disk.cut_power() } else { disk.resume() }
    }
    let found = open_on(&disk, options).unwrap().list().unwrap();
    assert!(possible.contains(&found.into()), "seed {seed}");
}

#[test]
fn crashes_lose_nothing() {
    (0..60).for_each(run);
}
