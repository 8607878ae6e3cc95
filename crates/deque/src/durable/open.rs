//! Opening a directory, and telling a deque's from a broker's.
//!
//! | the store holds | it is | action |
//! |---|---|---|
//! | the marker and two queues | a deque | open it |
//! | no definition, queue or checkpoint | new, or cut short while new | commit the marker and queues |
//! | anything else | somebody else's | refuse it |
//!
//! Opening a store writes to it, so the question is first put to a dry run.

use std::path::Path;
use std::sync::Arc;

use leveret_store::{Options, QueueId, Store};

use super::DurableDeque;
use super::dry_run::DryRun;
use super::halves::Halves;
use super::space::Space;
use crate::error::OpenError;

/// No definition of a broker's starts with 0xFF, so a broker refuses this one. The last byte is
/// the version of the deque's layout.
const MARKER: &[u8] = b"\xffdeque\x01";

impl DurableDeque {
    /// Opens the deque in `directory`, creating both if need be.
    pub fn open(directory: impl AsRef<Path>) -> Result<Self, OpenError> {
        Self::open_with(directory, Options::default())
    }

    /// Like [`Self::open`], with the store's settings.
    ///
    /// ```
    /// use leveret_deque::{DurableDeque, Options};
    ///
    /// # let directory = tempfile::tempdir()?;
    /// let mut options = Options::default();
    /// options.log.segment_bytes = 1 << 20; // Space comes back in smaller steps.
    /// let deque = DurableDeque::open_with(&directory, options)?;
    /// assert!(deque.recovery().created);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn open_with(directory: impl AsRef<Path>, options: Options) -> Result<Self, OpenError> {
        let directory = directory.as_ref();
        if options.log.disk.list(directory).is_ok_and(|names| !names.is_empty()) {
            let mut dry = options.clone();
            dry.log.disk = Arc::new(DryRun(options.log.disk.clone()));
            dry.log.sync_thread = false;
            find_halves(&Store::open(directory, dry)?.0, directory)?;
        }

        let space = Space::new(options.log.segment_bytes);
        let (mut store, recovery) = Store::open(directory, options)?;
        let halves = Halves::new(find_halves(&store, directory)?.unwrap_or_else(|| {
            store.define(MARKER);
            [store.create_queue(), store.create_queue()]
        }));
        let mut deque = Self { reader: store.log().reader(), store, halves, space, recovery };
        deque.commit()?;
        // A crash may have come between a change and the checkpoints that follow it.
        deque.tidy(&[]);
        Ok(deque)
    }
}

/// The front and back halves, or `None` if the store is new.
fn find_halves(store: &Store, directory: &Path) -> Result<Option<[QueueId; 2]>, OpenError> {
    let definitions: Vec<_> = store.definitions().map(|(_, bytes)| bytes).collect();
    match (&definitions[..], &store.queues()[..]) {
        ([MARKER], &[front, back]) => Ok(Some([front, back])),
        ([], []) if store.log().root().is_empty() => Ok(None),
        _ => Err(OpenError::NotADeque(directory.into())),
    }
}
