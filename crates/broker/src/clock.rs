//! Where the time comes from.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::SystemTime;

use leveret_store::Timestamp;

/// The wall clock, or one that moves only when it is set. Clones share their time.
#[derive(Clone, Debug, Default)]
pub struct Clock(Option<Arc<AtomicU64>>);

impl Clock {
    /// A clock that stands at `start`.
    pub fn manual(start: Timestamp) -> Self {
        Self(Some(Arc::new(start.0.into())))
    }

    /// The time.
    pub fn now(&self) -> Timestamp {
        match &self.0 {
            Some(manual) => Timestamp(manual.load(Ordering::Relaxed)),
            None => SystemTime::now().into(),
        }
    }

    /// Moves a manual clock, in either direction.
    ///
    /// # Panics
    /// If this is the wall clock.
    pub fn set(&self, time: Timestamp) {
        self.0.as_ref().expect("only a manual clock can be set").store(time.0, Ordering::Relaxed);
    }
}
