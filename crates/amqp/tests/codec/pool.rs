//! Random values for arguments and properties, each in the types of both implementations.

use std::cell::Cell;

use amq_protocol::types::{FieldTable, LongString, ShortString};
use leveret::fields::TableView;
use proptest::collection::vec;
use proptest::prelude::*;

use crate::tables::{table, text};

#[derive(Debug)]
pub struct Pool {
    numbers: Vec<u64>,
    texts: Vec<String>,
    bytes: Vec<Vec<u8>>,
    table: (Vec<u8>, FieldTable),
    drawn: Cell<usize>,
}

pub fn pool() -> impl Strategy<Value = Pool> {
    let bytes = vec(vec(any::<u8>(), 0..300), 3);
    (vec(any::<u64>(), 31), vec(text(), 11), bytes, table()).prop_map(
        |(numbers, texts, bytes, (ours, theirs))| Pool {
            numbers,
            texts,
            bytes,
            table: (ours.to_bytes(), theirs),
            drawn: Cell::new(0),
        },
    )
}

impl Pool {
    fn next<'a, T>(&self, values: &'a [T]) -> &'a T {
        &values[self.drawn.replace(self.drawn.get() + 1) % values.len()]
    }

    pub fn flip(&self) -> bool {
        self.next(&self.numbers) & 1 == 1
    }
}

/// Gives our type and theirs for the next value.
pub trait Draw<'a, Ours, Theirs> {
    fn draw(&'a self) -> (Ours, Theirs);
}

macro_rules! integers {
    ($($type:ty),*) => {$(
        impl Draw<'_, $type, $type> for Pool {
            fn draw(&self) -> ($type, $type) {
                let number = *self.next(&self.numbers) as $type;
                (number, number)
            }
        }
    )*};
}

integers!(u8, u16, u32, u64);

impl Draw<'_, bool, bool> for Pool {
    fn draw(&self) -> (bool, bool) {
        let bit = self.flip();
        (bit, bit)
    }
}

impl<'a> Draw<'a, &'a [u8], ShortString> for Pool {
    fn draw(&'a self) -> (&'a [u8], ShortString) {
        let text = self.next(&self.texts);
        (text.as_bytes(), text.as_str().into())
    }
}

impl<'a> Draw<'a, &'a [u8], LongString> for Pool {
    fn draw(&'a self) -> (&'a [u8], LongString) {
        let bytes = self.next(&self.bytes);
        (bytes, bytes.clone().into())
    }
}

impl<'a> Draw<'a, TableView<'a>, FieldTable> for Pool {
    fn draw(&'a self) -> (TableView<'a>, FieldTable) {
        (TableView::parse(&self.table.0).unwrap(), self.table.1.clone())
    }
}
