//! The live bytes in each segment. A body counts once for each queue that holds it, so a count is
//! zero exactly when nothing points into the segment.

use leveret_log::{Location, SegmentId};

use crate::IdMap;

#[derive(Default)]
struct Count {
    bytes: u64,
    is_changed: bool,
}

#[derive(Default)]
pub(crate) struct Usage(IdMap<SegmentId, Count>);

impl Usage {
    #[inline]
    pub fn hold(&mut self, location: Location) {
        self.change(location, u64::saturating_add);
    }

    #[inline]
    pub fn release(&mut self, location: Location) {
        self.change(location, |bytes, released| {
            debug_assert!(bytes >= released, "a record is released once");
            bytes.saturating_sub(released)
        });
    }

    #[inline]
    fn change(&mut self, location: Location, change: impl FnOnce(u64, u64) -> u64) {
        let count = self.0.entry(location.position.segment()).or_default();
        *count =
            Count { bytes: change(count.bytes, location.framed_bytes() as u64), is_changed: true };
    }

    pub fn is_dead(&self, segment: SegmentId) -> bool {
        self.0.get(&segment).is_none_or(|count| count.bytes == 0)
    }

    /// The counts for a snapshot: all of them, or those that changed since the last.
    pub fn save(&mut self, is_full: bool) -> Vec<(u32, u64)> {
        let mut saved = Vec::new();
        self.0.retain(|segment, count| {
            if std::mem::take(&mut count.is_changed) || is_full {
                saved.push((segment.0, count.bytes));
            }
            count.bytes > 0
        });
        saved.sort_unstable();
        saved
    }

    pub fn restore(&mut self, saved: Vec<(u32, u64)>) {
        let count = |(segment, bytes)| (SegmentId(segment), Count { bytes, is_changed: false });
        self.0.extend(saved.into_iter().map(count));
    }
}
