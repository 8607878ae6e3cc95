//! The same operations without `Result`. A panic points at the caller's line.

use crate::deque::{Deque, End};
use crate::error::Error;

/// Panics where the back end would return an error, for scripts and tests.
///
/// ```
/// use leveret_deque::{MemoryDeque, Panicking};
///
/// let mut deque = Panicking(MemoryDeque::new());
/// deque.push_back(b"job");
/// while !deque.is_empty() {
///     assert_eq!(deque.pop_front(), b"job");
/// }
/// ```
///
/// # Panics
/// Every method panics on any [`Error`], even a pop from an empty deque or an index out of range.
#[derive(Clone, Debug, Default)]
pub struct Panicking<D>(
    /// The back end.
    pub D,
);

macro_rules! panicking {
    ($($name:ident($($argument:ident: $type:ty),*) $(-> $output:ty)?;)*) => {$(
        #[doc = concat!("[`Deque::", stringify!($name), "`], with a panic for an error.")]
        #[track_caller]
        pub fn $name(&mut self, $($argument: $type),*) $(-> $output)? {
            or_panic(stringify!($name), self.0.$name($($argument),*))
        }
    )*};
}

impl<D: Deque> Panicking<D> {
    panicking! {
        push(end: End, items: &[&[u8]]);
        push_front(item: &[u8]);
        push_back(item: &[u8]);
        pop(end: End) -> Vec<u8>;
        pop_front() -> Vec<u8>;
        pop_back() -> Vec<u8>;
        get(index: u64) -> Vec<u8>;
        list() -> Vec<Vec<u8>>;
        len() -> u64;
        is_empty() -> bool;
        clear();
    }
}

#[track_caller]
fn or_panic<T>(operation: &str, outcome: Result<T, Error>) -> T {
    match outcome {
        Ok(value) => value,
        Err(error) => panic!("{operation} failed: {error}"),
    }
}
