//! Damage costs only the items that it overlaps, is reported, and blocks nothing.

use std::{fs, iter};

use leveret_deque::{Deque, DurableDeque, End, Error};

use crate::support::*;

#[test]
fn a_damaged_item_is_reported_and_then_out_of_the_way() {
    let directory = tempfile::tempdir().unwrap();
    let mut deque = DurableDeque::open(&directory).unwrap();
    push_all(&mut deque, End::Back, &[item(0), item(1), item(2)]).unwrap();
    deque.close().unwrap();
    for (path, mut bytes) in files(&directory) {
        if let Some(offset) = bytes.windows(16).position(|window| window == item(1)) {
            bytes[offset] = b'X';
            fs::write(path, bytes).unwrap();
        }
    }

    let mut deque = DurableDeque::open(&directory).unwrap();
    assert!(matches!(deque.get(1), Err(Error::Damaged { index: 1, .. })));
    assert!(matches!(deque.list(), Err(Error::Damaged { index: 1, .. })));
    assert_eq!(deque.get(2).unwrap(), item(2));
    assert_eq!(deque.pop_front().unwrap(), item(0));
    let Err(Error::Discarded { copy, .. }) = deque.pop_front() else { panic!("it was damaged") };
    assert!(fs::read(copy).unwrap().ends_with(&item(1)[1..]));
    drop(deque);
    assert_eq!(DurableDeque::open(&directory).unwrap().list().unwrap(), [item(2)]);
}

#[test]
fn every_item_of_a_zeroed_segment_is_accounted_for() {
    let directory = tempfile::tempdir().unwrap();
    let mut deque = DurableDeque::open_with(&directory, options(32 << 10, 4)).unwrap();
    for first in (0..3000).step_by(50) {
        push_all(&mut deque, End::Back, &Vec::from_iter((first..first + 50).map(item))).unwrap();
    }
    deque.close().unwrap();
    let (path, bytes) = files(&directory).into_iter().nth(1).unwrap();
    fs::write(path, vec![0; bytes.len()]).unwrap();

    let mut deque = DurableDeque::open_with(&directory, options(32 << 10, 4)).unwrap();
    let (mut index, mut damaged, mut lost, mut intact) = (0, 0, 0, Vec::new());
    loop {
        match deque.get(index) {
            Ok(item) => intact.push(item),
            Err(Error::Damaged { .. }) => damaged += 1,
            Err(Error::Lost { count }) => {
                lost += count;
                continue;
            }
            Err(Error::OutOfRange { .. }) => break,
            Err(error) => panic!("{error}"),
        }
        index += 1;
    }
    assert!(lost > 0 && intact.len() > 1500 && intact.is_sorted(), "{lost} lost");
    assert_eq!(intact.len() as u64 + damaged + lost, 3000);
    assert_eq!(deque.pop_back().unwrap(), item(2999));
    deque.clear().unwrap();
    assert!(deque.is_empty().unwrap());
}

#[test]
fn a_batch_with_an_oversized_item_pushes_nothing() {
    let directory = tempfile::tempdir().unwrap();
    let mut deque = DurableDeque::open(&directory).unwrap();
    // Zeroed and never touched, so it takes no memory.
    let huge = vec![0; leveret_log::MAX_RECORD_BYTES + 1];
    let pushed = deque.push(End::Back, &[b"small", &huge]);
    assert!(matches!(pushed, Err(Error::TooLarge { bytes, .. }) if bytes == huge.len()));
    deque.push_back(b"next").unwrap();
    assert!(iter::from_fn(|| deque.pop_front().ok()).eq([b"next"]));
}
