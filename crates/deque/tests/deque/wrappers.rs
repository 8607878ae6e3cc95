//! Sharing between threads, and panics in place of errors.

use std::{iter, thread};

use leveret_deque::{Deque, MemoryDeque, Panicking, Shared};
use leveret_log::disk::SimulatedDisk;

use crate::support::*;

#[test]
fn threads_take_each_item_once() {
    let mut deque = Shared::new(open_on(&SimulatedDisk::new(1), options(16 << 10, 4)).unwrap());
    let workers = [0, 100, 200, 300].map(|first| {
        let mut deque = deque.clone();
        thread::spawn(move || {
            (first..first + 100).for_each(|number| deque.push_back(&item(number)).unwrap());
            iter::repeat_with(|| deque.pop_front().unwrap()).take(100).collect::<Vec<_>>()
        })
    });
    let mut taken = workers.map(|worker| worker.join().unwrap()).concat();
    taken.sort();
    assert!(taken.into_iter().eq((0..400).map(item)));
    assert!(deque.is_empty().unwrap());
    deque.into_inner().unwrap().close().unwrap();
}

#[test]
fn a_panic_under_the_lock_leaves_the_deque_usable() {
    let mut deque = Panicking(Shared::new(MemoryDeque::new()));
    let shared = deque.0.clone();
    let worker = thread::spawn(move || {
        let mut guard = shared.lock();
        guard.push_back(b"kept").unwrap();
        panic!("a bug in the worker");
    });
    assert!(worker.join().is_err());
    assert_eq!(deque.pop_back(), b"kept");
}

#[test]
#[should_panic = "pop_front failed: the deque is empty"]
fn a_pop_of_nothing_panics() {
    Panicking(MemoryDeque::new()).pop_front();
}

#[test]
#[should_panic = "get failed: index 1 is out of range for a deque of length 1"]
fn an_index_out_of_range_panics() {
    let mut deque = Panicking(MemoryDeque::new());
    deque.push_front(b"only");
    deque.get(1);
}
