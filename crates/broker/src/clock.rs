//! Where the time comes from.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, SystemTime};

use leveret_store::Timestamp;
use parking_lot::Mutex;

/// Something that must act when a manual clock moves.
pub(crate) trait Follower: Send + Sync {
    fn catch_up(&self);
}

struct Manual {
    microseconds: AtomicU64,
    followers: Mutex<Vec<Weak<dyn Follower>>>,
}

/// The wall clock, or a manual one for tests. Clones share their time.
///
/// Delays, times to live, leases and retention follow it. Receive timeouts take real time.
///
/// ```
/// use std::time::Duration;
/// use leveret::{Broker, Clock, Message};
///
/// let clock = Clock::manual();
/// let jobs = Broker::builder().clock(clock.clone()).temporary()?.queue("jobs")?;
/// jobs.send(Message::new("tomorrow").delay(Duration::from_secs(86_400)))?;
/// assert!(jobs.try_recv()?.is_none());
/// clock.advance(Duration::from_secs(86_400));
/// assert!(jobs.try_recv()?.is_some());
/// # Ok::<(), leveret::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct Clock(Option<Arc<Manual>>);

impl Clock {
    /// A clock that starts at the present time, and moves only when it is told to.
    pub fn manual() -> Self {
        Self::manual_at(SystemTime::now())
    }

    /// A manual clock that starts at `start`.
    pub fn manual_at(start: impl Into<Timestamp>) -> Self {
        let microseconds = start.into().0.into();
        Self(Some(Arc::new(Manual { microseconds, followers: Mutex::default() })))
    }

    /// The time.
    pub fn now(&self) -> Timestamp {
        match &self.0 {
            Some(manual) => Timestamp(manual.microseconds.load(Ordering::Relaxed)),
            None => SystemTime::now().into(),
        }
    }

    /// Moves a manual clock forward. All that has come due has happened when this returns,
    /// though subscribers get their messages on their own threads.
    ///
    /// # Panics
    /// If this is the wall clock.
    pub fn advance(&self, duration: Duration) {
        self.change(|now| now.after(duration));
    }

    /// Like [`Self::advance`], to any time, in either direction.
    pub fn set(&self, time: impl Into<Timestamp>) {
        let time = time.into();
        self.change(|_| time);
    }

    fn change(&self, to: impl FnOnce(Timestamp) -> Timestamp) {
        let manual = self.0.as_ref().expect("only a manual clock can be moved");
        let followers = {
            // Held across the change, so that two threads' advances add up.
            let followers = manual.followers.lock();
            manual.microseconds.store(to(self.now()).0, Ordering::Relaxed);
            followers.clone()
        };
        followers.iter().filter_map(Weak::upgrade).for_each(|follower| follower.catch_up());
    }

    pub(crate) fn add_follower(&self, follower: Weak<dyn Follower>) {
        if let Some(manual) = &self.0 {
            let mut followers = manual.followers.lock();
            followers.retain(|follower| follower.strong_count() > 0);
            followers.push(follower);
        }
    }
}

impl fmt::Debug for Clock {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Some(_) => write!(formatter, "Clock::manual_at({:?})", self.now()),
            None => formatter.write_str("Clock::default()"),
        }
    }
}
