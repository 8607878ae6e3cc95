//! The checks that every back end passes. Call [`check`] from a test of your own.
//!
//! They use the trait alone, and do the same on every run.

use fastrand::Rng;

use crate::{Deque, End, Error, MemoryDeque};

type Case = fn(&mut dyn Deque) -> Result<(), Error>;

/// Runs every check on `deque`, which must be empty, and leaves it empty. That takes about 2,000
/// operations, and one item of 1 MiB.
///
/// ```
/// leveret_deque::conformance::check(&mut leveret_deque::MemoryDeque::new());
/// ```
///
/// # Panics
/// At the first difference from what [`Deque`] describes.
pub fn check(deque: &mut dyn Deque) {
    let cases: [(&str, Case); 6] = [
        ("an empty deque", is_empty),
        ("both ends", keeps_order_at_both_ends),
        ("batches", pushes_batches_one_by_one),
        ("indexes", counts_indexes_from_the_front),
        ("unusual items", keeps_any_bytes),
        ("random operations", follows_the_model),
    ];
    for (name, case) in cases {
        if let Err(error) = case(deque).and_then(|()| deque.clear()).and_then(|()| is_empty(deque))
        {
            panic!("the check of {name} met an error: {error}");
        }
    }
}

fn is_empty(deque: &mut dyn Deque) -> Result<(), Error> {
    assert_eq!((deque.len()?, deque.is_empty()?), (0, true), "a new or cleared deque is empty");
    assert!(deque.list()?.is_empty(), "an empty deque lists nothing");
    for popped in [deque.pop_front(), deque.pop_back()] {
        assert!(matches!(popped, Err(Error::Empty)), "a pop of nothing gave {popped:?}");
    }
    is_out_of_range(deque, 0, 0);
    Ok(())
}

fn is_out_of_range(deque: &mut dyn Deque, index: u64, length: u64) {
    match deque.get(index) {
        Err(Error::OutOfRange { index: said, length: of }) if (said, of) == (index, length) => {}
        other => panic!("index {index} in a deque of length {length} gave {other:?}"),
    }
}

fn keeps_order_at_both_ends(deque: &mut dyn Deque) -> Result<(), Error> {
    deque.push_back(b"c")?;
    deque.push_front(b"b")?;
    deque.push_back(b"d")?;
    deque.push_front(b"a")?;
    assert!(!deque.is_empty()?, "a deque with items is not empty");
    assert_eq!(deque.list()?, [b"a", b"b", b"c", b"d"], "a list starts at the front");
    for item in [b"d", b"c", b"b"] {
        assert_eq!(deque.pop_back()?, item, "the back reaches what was pushed at the front");
    }
    deque.push_back(b"e")?;
    for item in [b"a", b"e"] {
        assert_eq!(deque.pop_front()?, item, "the front reaches what was pushed at the back");
    }
    is_empty(deque)
}

fn pushes_batches_one_by_one(deque: &mut dyn Deque) -> Result<(), Error> {
    deque.push(End::Back, &[b"c", b"d"])?;
    deque.push(End::Front, &[b"b", b"a"])?;
    deque.push(End::Front, &[])?;
    deque.push(End::Back, &[])?;
    assert_eq!(deque.list()?, [b"a", b"b", b"c", b"d"], "the last of a batch is outermost");
    Ok(())
}

fn counts_indexes_from_the_front(deque: &mut dyn Deque) -> Result<(), Error> {
    deque.push(End::Front, &[&[1], &[0]])?;
    deque.push(End::Back, &[&[2], &[3]])?;
    for index in 0..4 {
        assert_eq!(deque.get(index.into())?, [index], "index 0 is the front");
    }
    for index in [4, 1 << 32, 1 << 63, u64::MAX] {
        is_out_of_range(deque, index, 4);
    }
    assert_eq!(deque.len()?, 4, "a read removes nothing");
    Ok(())
}

fn keeps_any_bytes(deque: &mut dyn Deque) -> Result<(), Error> {
    let large: Vec<u8> = (0..=u8::MAX).cycle().take(1 << 20).collect();
    let items: [&[u8]; 6] = [b"", b"same", b"same", b"\0\r\n\xff", &large, b""];
    items.iter().try_for_each(|item| deque.push_back(item))?;
    assert!(deque.list()? == items, "a list keeps empty, equal, binary and large items");
    for item in items {
        assert!(deque.get(0)? == item, "an item of {} bytes is read unchanged", item.len());
        assert!(deque.pop_front()? == item, "an item of {} bytes is popped unchanged", item.len());
    }
    Ok(())
}

fn follows_the_model(deque: &mut dyn Deque) -> Result<(), Error> {
    let mut model = MemoryDeque::new();
    for step in 0..2000 {
        let length = model.len()?;
        let (found, expected) = (operate(deque, step, length), operate(&mut model, step, length));
        assert_eq!(found, expected, "step {step} differs from a deque in memory");
    }
    Ok(())
}

/// Runs the operation that `step` picks, and describes its outcome.
fn operate(deque: &mut dyn Deque, step: u64, length: u64) -> String {
    let mut random = Rng::with_seed(step);
    let end = if random.bool() { End::Front } else { End::Back };
    let items = [format!("{step}a"), format!("{step}bb"), format!("{step}ccc")];
    let items = items.each_ref().map(String::as_bytes);
    match random.u16(..400) {
        0 => format!("clear: {:?}", deque.clear()),
        1..20 => format!("list: {:?}", deque.list()),
        20..50 => format!("len: {:?}", deque.len()),
        50..120 => format!("get: {:?}", deque.get(random.u64(..=length))),
        120..240 => format!("push: {:?}", deque.push(end, &items[..random.usize(..=3)])),
        _ => format!("pop: {:?}", deque.pop(end)),
    }
}
