//! A deque and a broker each refuse the other's directory.

use leveret::engine::Engine;
use leveret_deque::{Deque, DurableDeque, OpenError, Options};
use leveret_store::Store;

use crate::support::*;

fn assert_refused_untouched(directory: &tempfile::TempDir) {
    let before = files(directory);
    let opened = DurableDeque::open(directory);
    assert!(matches!(opened, Err(OpenError::NotADeque(_))), "{opened:?}");
    assert!(files(directory) == before);
}

#[test]
fn a_brokers_directory_is_refused_even_with_nothing_declared() {
    let directory = tempfile::tempdir().unwrap();
    Engine::open(directory.path(), Default::default()).unwrap().0.close().unwrap();
    assert_refused_untouched(&directory);
}

#[test]
fn a_store_with_other_definitions_is_refused_even_after_a_crash() {
    let directory = tempfile::tempdir().unwrap();
    let (mut store, _) = Store::open(&directory, Options::default()).unwrap();
    store.define(b"\0a queue");
    store.commit().unwrap();
    drop(store);
    assert_refused_untouched(&directory);
}

#[test]
fn a_broker_refuses_a_deques_directory() {
    let directory = tempfile::tempdir().unwrap();
    DurableDeque::open(&directory).unwrap().push_back(b"kept").unwrap();
    assert!(Engine::open(directory.path(), Default::default()).is_err());
    assert_eq!(DurableDeque::open(&directory).unwrap().list().unwrap(), [b"kept"]);
}

#[test]
fn an_open_deque_is_locked() {
    let directory = tempfile::tempdir().unwrap();
    let _first = DurableDeque::open(&directory).unwrap();
    let error = DurableDeque::open(&directory).unwrap_err();
    assert!(error.to_string().contains("is locked"), "{error}");
}
