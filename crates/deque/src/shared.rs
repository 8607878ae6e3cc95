//! One deque behind a lock. Each call holds the lock from start to end, and a panic releases it.

use std::ops::DerefMut;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::deque::{Deque, End, forward_to};
use crate::error::Error;

/// Makes any back end safe to share between threads. Clones are cheap, and are the same deque.
///
/// ```
/// use leveret_deque::{Deque, MemoryDeque, Shared};
///
/// let mut deque = Shared::new(MemoryDeque::new());
/// std::thread::scope(|scope| {
///     for number in 0..4 {
///         let mut deque = deque.clone();
///         scope.spawn(move || deque.push_back(&[number]));
///     }
/// });
/// assert_eq!(deque.len()?, 4);
/// # Ok::<(), leveret_deque::Error>(())
/// ```
#[derive(Debug, Default)]
pub struct Shared<D>(Arc<Mutex<D>>);

impl<D> Shared<D> {
    /// Wraps a back end.
    pub fn new(deque: D) -> Self {
        Self(Arc::new(Mutex::new(deque)))
    }

    /// Keeps other threads out for several calls. A call on a clone waits until the guard is
    /// dropped, even on this thread.
    ///
    /// ```
    /// # use leveret_deque::{Deque, MemoryDeque, Shared};
    /// # let shared = Shared::new(MemoryDeque::new());
    /// let mut deque = shared.lock();
    /// if deque.len()? < 100 {
    ///     deque.push_back(b"there is room")?;
    /// }
    /// # Ok::<(), leveret_deque::Error>(())
    /// ```
    pub fn lock(&self) -> impl DerefMut<Target = D> {
        self.0.lock()
    }

    /// The back end, if this is the last clone.
    pub fn into_inner(self) -> Option<D> {
        Arc::into_inner(self.0).map(Mutex::into_inner)
    }
}

impl<D> Clone for Shared<D> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<D: Deque> Deque for Shared<D> {
    forward_to!(self => self.lock());
}
