//! The set of segment files: opening, adding, retiring and reusing them.
//!
//! A segment has at most one open handle. A retired file is reused only if nobody holds it.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Weak};

use parking_lot::{Mutex, MutexGuard};

use crate::directory::Directory;
use crate::disk::DiskFile;
use crate::error::{During, Error};
use crate::frame::Salt;
use crate::manifest::{Listed, Manifest};
use crate::position::{Position, SegmentId};
use crate::segment::{Segment, WINDOW_BYTES};

const MAX_KEPT_OPEN: usize = 32;
const MAX_SPARES: usize = 8;

struct Slot {
    listed: Listed,
    handle: Weak<Segment>,
}

/// What readers consult. Its lock is never held across a system call that may wait.
#[derive(Default)]
struct Table {
    slots: BTreeMap<SegmentId, Slot>,
    kept_open: VecDeque<Arc<Segment>>,
}

/// What is on the disk. Its lock is held while that changes.
struct Files {
    manifest: Manifest,
    spares: Vec<SegmentId>,
}

pub(crate) struct Segments {
    pub directory: Directory,
    segment_bytes: usize,
    table: Mutex<Table>,
    files: Mutex<Files>,
}

impl Segments {
    pub fn new(directory: Directory, manifest: Manifest, segment_bytes: usize) -> Self {
        let slot = |(&id, &listed)| (id, Slot { listed, handle: Weak::new() });
        let table =
            Table { slots: manifest.segments.iter().map(slot).collect(), ..Table::default() };
        let files = Files { manifest, spares: Vec::new() };
        Self { directory, segment_bytes, table: table.into(), files: files.into() }
    }

    pub fn ids(&self) -> Vec<SegmentId> {
        self.table.lock().slots.keys().copied().collect()
    }

    /// The first segment from `id` on, and its length if a later one has closed it.
    pub fn first_from(&self, id: SegmentId) -> Option<(SegmentId, Option<u32>)> {
        let table = self.table.lock();
        let mut slots = table.slots.range(id..);
        let (id, slot) = slots.next()?;
        Some((*id, slots.next().map(|_| slot.listed.length)))
    }

    pub fn root(&self) -> Vec<u8> {
        self.files.lock().manifest.root.clone()
    }

    pub fn if_open(&self, id: SegmentId) -> Option<Arc<Segment>> {
        self.table.lock().slots.get(&id)?.handle.upgrade()
    }

    /// Opens the segment that holds `position`.
    pub fn open(&self, position: Position) -> Result<Arc<Segment>, Error> {
        let id = position.segment();
        if let Some(segment) = self.if_open(id) {
            return Ok(segment);
        }
        let path = self.directory.segment_path(id);
        let opened = self.directory.disk.open(&path).and_then(|file| Ok((file.length()?, file)));

        let mut table = self.table.lock();
        let slot = table.slots.get_mut(&id).ok_or(Error::NoRecord(position))?;
        if let Some(segment) = slot.handle.upgrade() {
            return Ok(segment);
        }
        let (file_bytes, file) = opened.during("open", &path)?;
        let segment = self.handle(id, slot.listed.salt, file);
        // A file that was cut short must not be mapped past its end.
        segment.finish(file_bytes.min(slot.listed.length.into()) as u32);
        slot.handle = Arc::downgrade(&segment);
        keep_open(table, &segment);
        Ok(segment)
    }

    fn handle(&self, id: SegmentId, salt: Salt, file: Box<dyn DiskFile>) -> Arc<Segment> {
        let path = self.directory.segment_path(id);
        Arc::new(Segment::new(id, salt, path, file, self.segment_bytes + WINDOW_BYTES))
    }

    /// Starts segment `id`. The log before it must be synced, and ends at `end`.
    pub fn add(&self, id: SegmentId, salt: Salt, end: Position) -> Result<Arc<Segment>, Error> {
        let mut files = self.files.lock();
        let (disk, path) = (&self.directory.disk, self.directory.segment_path(id));
        let file = match files.spares.pop() {
            Some(spare) => {
                disk.rename(&self.directory.segment_path(spare), &path).during("create", &path)?;
                disk.open(&path)
            }
            None => disk.create(&path),
        };
        let segment = self.handle(id, salt, file.during("create", &path)?);
        self.directory.sync()?;

        let listed = Listed { salt, length: 0 };
        files.manifest.mark(end);
        files.manifest.segments.insert(id, listed);
        files.manifest.save(&self.directory)?;

        let mut table = self.table.lock();
        if let Some(previous) = table.slots.get_mut(&end.segment()) {
            previous.listed.length = end.offset();
        }
        table.slots.insert(id, Slot { listed, handle: Arc::downgrade(&segment) });
        keep_open(table, &segment);
        Ok(segment)
    }

    /// In one atomic step, marks the log as synced to `synced`, replaces the root and retires
    /// segments. The newest segment is never retired.
    pub fn publish(
        &self,
        synced: Position,
        root: Option<&[u8]>,
        retire: &[SegmentId],
    ) -> Result<(), Error> {
        let mut files = self.files.lock();
        let Files { manifest, spares } = &mut *files;
        manifest.mark(synced);
        if let Some(root) = root {
            manifest.root = root.to_vec();
        }
        let mut retired = retire.to_vec();
        retired.retain(|id| *id < synced.segment() && manifest.segments.remove(id).is_some());
        manifest.save(&self.directory)?;

        for id in retired {
            let path = self.directory.segment_path(id);
            let is_held = self.forget(id);
            let is_reusable = |file: Box<dyn DiskFile>| {
                let is_usual = |length| length <= 2 * self.segment_bytes as u64;
                !file.is_mapped_elsewhere() && file.length().is_ok_and(is_usual)
            };
            let disk = &self.directory.disk;
            if !is_held && spares.len() < MAX_SPARES && disk.open(&path).is_ok_and(is_reusable) {
                spares.push(id);
            } else {
                self.remove(id)?;
            }
        }
        Ok(())
    }

    /// Stops new readers from reaching a segment, and says whether an old one still holds it.
    fn forget(&self, id: SegmentId) -> bool {
        let mut table = self.table.lock();
        let slot = table.slots.remove(&id);
        let kept = table.kept_open.iter().position(|segment| segment.id == id);
        let kept = kept.map(|index| table.kept_open.remove(index));
        drop((table, kept));
        slot.is_some_and(|slot| slot.handle.strong_count() > 0)
    }

    /// Deletes all but `keep` of the files that wait to be reused.
    pub fn trim_spares(&self, keep: usize) -> Result<(), Error> {
        let spares = &mut self.files.lock().spares;
        spares.drain(keep.min(spares.len())..).try_for_each(|id| self.remove(id))
    }

    pub fn remove(&self, id: SegmentId) -> Result<(), Error> {
        let path = self.directory.segment_path(id);
        self.directory.disk.remove(&path).during("remove", &path)
    }

    /// Lets go of every file, since the directory is about to be unlocked.
    pub fn close(&self) {
        *self.table.lock() = Table::default();
    }
}

fn keep_open(mut table: MutexGuard<'_, Table>, segment: &Arc<Segment>) {
    table.kept_open.push_back(segment.clone());
    let evicted = (table.kept_open.len() > MAX_KEPT_OPEN).then(|| table.kept_open.pop_front());
    // Unlock first: closing a file and its map takes a while.
    drop((table, evicted));
}
