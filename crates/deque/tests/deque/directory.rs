//! A deque and a broker each refuse the other's directory.

use leveret::Broker;
use leveret_deque::{Deque, DurableDeque};

use crate::support::*;

#[test]
fn a_deque_leaves_a_brokers_directory_untouched() {
    let directory = tempfile::tempdir().unwrap();
    Broker::open(&directory).unwrap().shutdown().unwrap();
    let before = files(&directory);
    let error = DurableDeque::open(&directory).unwrap_err();
    assert!(error.to_string().ends_with("is that of a broker, not a deque"), "{error}");
    assert!(files(&directory) == before);
}

#[test]
fn a_broker_leaves_a_deques_directory_untouched() {
    let directory = tempfile::tempdir().unwrap();
    DurableDeque::open(&directory).unwrap().push_back(b"kept").unwrap();
    let before = files(&directory);
    let error = Broker::open(&directory).unwrap_err();
    assert!(error.to_string().ends_with("is that of a deque, not a broker"), "{error}");
    assert!(files(&directory) == before);
}

#[test]
fn an_open_deque_is_locked() {
    let directory = tempfile::tempdir().unwrap();
    let _first = DurableDeque::open(&directory).unwrap();
    let error = DurableDeque::open(&directory).unwrap_err();
    assert!(error.to_string().contains("is locked"), "{error}");
}
