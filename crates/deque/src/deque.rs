//! The trait. Index 0 is the front, and each call takes effect whole or not at all.

use crate::error::Error;

/// One end of a deque.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    /// The end at index 0.
    Front,
    /// The end at the highest index.
    Back,
}

/// A double-ended queue of byte strings.
///
/// Reads take `&mut self` too, since a back end may have to load a page or use a connection.
///
/// ```
/// use leveret_deque::{Deque, End, Error, MemoryDeque};
///
/// let mut deque: Box<dyn Deque> = Box::new(MemoryDeque::new());
/// deque.push(End::Back, &[b"b", b"c"])?;
/// deque.push_front(b"a")?;
/// assert_eq!(deque.list()?, [b"a", b"b", b"c"]);
/// assert_eq!(deque.get(1)?, b"b");
/// assert!(matches!(deque.get(3), Err(Error::OutOfRange { index: 3, length: 3 })));
/// # Ok::<(), Error>(())
/// ```
pub trait Deque {
    /// Adds all of `items` at one end, one after another, or none of them. The last is outermost,
    /// so a batch at the front ends up reversed. A batch costs one sync or one round trip.
    fn push(&mut self, end: End, items: &[&[u8]]) -> Result<(), Error>;

    /// Removes the item at one end, or fails with [`Error::Empty`].
    fn pop(&mut self, end: End) -> Result<Vec<u8>, Error>;

    /// Copies the item at `index` from the front, or fails with [`Error::OutOfRange`].
    fn get(&mut self, index: u64) -> Result<Vec<u8>, Error>;

    /// Copies every item, front first. Use [`Self::get`] to walk more than fits in memory.
    fn list(&mut self) -> Result<Vec<Vec<u8>>, Error>;

    /// How many items there are.
    fn len(&mut self) -> Result<u64, Error>;

    /// Removes every item.
    fn clear(&mut self) -> Result<(), Error>;

    /// Whether there are no items.
    fn is_empty(&mut self) -> Result<bool, Error> {
        Ok(self.len()? == 0)
    }

    /// Adds an item before the first.
    fn push_front(&mut self, item: &[u8]) -> Result<(), Error> {
        self.push(End::Front, &[item])
    }

    /// Adds an item after the last.
    fn push_back(&mut self, item: &[u8]) -> Result<(), Error> {
        self.push(End::Back, &[item])
    }

    /// Removes the first item, or fails with [`Error::Empty`].
    fn pop_front(&mut self) -> Result<Vec<u8>, Error> {
        self.pop(End::Front)
    }

    /// Removes the last item, or fails with [`Error::Empty`].
    fn pop_back(&mut self) -> Result<Vec<u8>, Error> {
        self.pop(End::Back)
    }
}

/// The required methods of [`Deque`], each passed on to `$inner`.
macro_rules! forward_to {
    ($this:ident => $inner:expr) => {
        fn push(&mut $this, end: End, items: &[&[u8]]) -> Result<(), Error> {
            $inner.push(end, items)
        }

        fn pop(&mut $this, end: End) -> Result<Vec<u8>, Error> {
            $inner.pop(end)
        }

        fn get(&mut $this, index: u64) -> Result<Vec<u8>, Error> {
            $inner.get(index)
        }

        fn list(&mut $this) -> Result<Vec<Vec<u8>>, Error> {
            $inner.list()
        }

        fn len(&mut $this) -> Result<u64, Error> {
            $inner.len()
        }

        fn clear(&mut $this) -> Result<(), Error> {
            $inner.clear()
        }
    };
}
pub(crate) use forward_to;

impl<D: Deque + ?Sized> Deque for Box<D> {
    forward_to!(self => (**self));
}
