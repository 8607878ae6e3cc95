//! The back ends pass the suite, and the suite catches one that is wrong.

use leveret_deque::conformance::check;
use leveret_deque::{Deque, DurableDeque, End, Error, MemoryDeque, Shared};
use leveret_log::disk::SimulatedDisk;

use crate::support::*;

#[test]
fn memory_conforms() {
    check(&mut MemoryDeque::new());
}

#[test]
fn durable_conforms() {
    let directory = tempfile::tempdir().unwrap();
    check(&mut DurableDeque::open(&directory).unwrap());
}

#[test]
fn durable_conforms_with_its_index_on_the_disk() {
    check(&mut open_on(&SimulatedDisk::new(1), options(4096, 2)).unwrap());
}

#[test]
fn a_shared_box_conforms() {
    check(&mut Shared::<Box<dyn Deque>>::new(Box::new(MemoryDeque::new())));
}

/// Mistakes an empty item for no item.
struct DropsEmptyItems(MemoryDeque);

impl Deque for DropsEmptyItems {
    fn push(&mut self, end: End, items: &[&[u8]]) -> Result<(), Error> {
        self.0.push(end, &items.iter().copied().filter(|it| !it.is_empty()).collect::<Vec<_>>())
    }
    fn pop(&mut self, end: End) -> Result<Vec<u8>, Error> {
        self.0.pop(end)
    }
    fn get(&mut self, index: u64) -> Result<Vec<u8>, Error> {
        self.0.get(index)
    }
    fn len(&mut self) -> Result<u64, Error> {
        self.0.len()
    }
    fn list(&mut self) -> Result<Vec<Vec<u8>>, Error> {
        self.0.list()
    }
    fn clear(&mut self) -> Result<(), Error> {
        self.0.clear()
    }
}

#[test]
#[should_panic = "a list keeps empty, equal, binary and large items"]
fn a_wrong_back_end_fails() {
    check(&mut DropsEmptyItems(MemoryDeque::new()));
}
