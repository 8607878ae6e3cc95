//! The back end on the heap. It fails only with `Empty` and `OutOfRange`.

use std::collections::VecDeque;

use crate::deque::{Deque, End};
use crate::error::Error;

/// A deque in memory, for tests and for data that need not outlive the program.
///
/// ```
/// use leveret_deque::{Deque, MemoryDeque};
///
/// let mut deque = MemoryDeque::new();
/// deque.push_back(b"job")?;
/// assert_eq!(deque.pop_back()?, b"job");
/// # Ok::<(), leveret_deque::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct MemoryDeque(VecDeque<Vec<u8>>);

impl MemoryDeque {
    /// An empty deque.
    pub fn new() -> Self {
        Self::default()
    }
}

impl Deque for MemoryDeque {
    fn push(&mut self, end: End, items: &[&[u8]]) -> Result<(), Error> {
        let copies = items.iter().map(|item| item.to_vec());
        match end {
            End::Front => copies.for_each(|item| self.0.push_front(item)),
            End::Back => self.0.extend(copies),
        }
        Ok(())
    }

    fn pop(&mut self, end: End) -> Result<Vec<u8>, Error> {
        let item = match end {
            End::Front => self.0.pop_front(),
            End::Back => self.0.pop_back(),
        };
        item.ok_or(Error::Empty)
    }

    fn get(&mut self, index: u64) -> Result<Vec<u8>, Error> {
        let item = usize::try_from(index).ok().and_then(|index| self.0.get(index));
        item.cloned().ok_or(Error::OutOfRange { index, length: self.0.len() as u64 })
    }

    fn list(&mut self) -> Result<Vec<Vec<u8>>, Error> {
        Ok(self.0.iter().cloned().collect())
    }

    fn len(&mut self) -> Result<u64, Error> {
        Ok(self.0.len() as u64)
    }

    fn clear(&mut self) -> Result<(), Error> {
        self.0 = VecDeque::new();
        Ok(())
    }
}
