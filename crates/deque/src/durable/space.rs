//! Checkpoints, which bound memory and restart time and give space back.
//!
//! They run on the caller's thread after its change is synced, so they cannot make it fail.

use leveret_log::Location;

use super::DurableDeque;
use crate::error::Error;

/// Enough to unpin a segment, see it dead, and retire it.
const CHECKPOINTS_TO_FREE: usize = 3;
/// A sync is cheaper in a file that was written before.
const SPARE_FILES: usize = 1;
/// What a change is taken to cost besides its items: its commit, and the log's framing.
const CHANGE_BYTES: u64 = 512;

/// Looking for dead segments walks all of them, so it is done once in a segment's worth of changes.
pub(super) struct Space {
    segment_bytes: u64,
    changed_bytes: u64,
}

impl Space {
    pub fn new(segment_bytes: u32) -> Self {
        Self { segment_bytes: segment_bytes.into(), changed_bytes: 0 }
    }
}

impl DurableDeque {
    /// Follows a change that added or removed `bodies`.
    pub(super) fn tidy(&mut self, bodies: &[Location]) {
        let bytes: u64 = bodies.iter().map(|body| body.framed_bytes() as u64).sum();
        self.space.changed_bytes += bytes + CHANGE_BYTES;
        let is_due = self.space.changed_bytes >= self.space.segment_bytes
            || self.store.needs_checkpoint()
            || self.halves.len(&self.store) == 0;
        // A failed write stops the log, so the next operation reports it.
        if is_due && let Err(error) = self.reclaim() {
            tracing::error!("the deque could not give space back: {error}");
        }
    }

    pub(super) fn reclaim(&mut self) -> Result<(), Error> {
        self.space.changed_bytes = 0;
        while let Some(load) = self.store.next_sweep() {
            self.halves.load(&mut self.store, load)?;
        }
        for _ in 0..CHECKPOINTS_TO_FREE {
            if !self.store.needs_checkpoint() && !self.store.gains_from_checkpoint() {
                break;
            }
            // Its window would keep a retired segment on the disk.
            self.reader.release();
            self.store.begin_checkpoint()?.publish()?;
            self.store.log().trim_spare_files(SPARE_FILES)?;
        }
        Ok(())
    }
}
