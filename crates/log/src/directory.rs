//! The data directory: its lock, its file names, and whole small files.

use std::collections::BTreeMap;
use std::io::{self, IoSlice};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::disk::{DirectoryLock, Disk};
use crate::error::{During, Error};
use crate::position::{Position, SegmentId};

pub(crate) const MANIFEST: &str = "manifest";
pub(crate) const NEW_MANIFEST: &str = "manifest.new";

#[derive(Clone, Debug)]
pub(crate) struct Directory {
    pub disk: Arc<dyn Disk>,
    pub path: PathBuf,
}

/// What a directory held when it was opened.
#[derive(Debug, Default)]
pub(crate) struct Listing {
    pub has_manifest: bool,
    pub segment_lengths: BTreeMap<SegmentId, u64>,
    /// The first name that neither the log nor a fresh file system would have made.
    pub stranger: Option<String>,
}

impl Directory {
    /// Creates the directory if need be, and locks it. Nothing inside it changes.
    pub fn lock(&self) -> Result<DirectoryLock, Error> {
        let usable = self.disk.create_directory(&self.path);
        usable.and_then(|()| self.disk.check_writable(&self.path)).map_err(|cause| {
            Error::Unwritable { directory: self.path.clone(), cause: Arc::new(cause) }
        })?;
        match self.disk.lock_directory(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                Err(Error::Locked(self.path.clone()))
            }
            outcome => outcome.during("lock", &self.path),
        }
    }

    pub fn list(&self) -> Result<Listing, Error> {
        let mut listing = Listing::default();
        for (name, length) in self.disk.list(&self.path).during("list", &self.path)? {
            let number = name.strip_suffix(".segment").and_then(|stem| stem.parse().ok());
            match number.map(SegmentId).filter(|id| segment_name(*id) == name) {
                Some(id) => drop(listing.segment_lengths.insert(id, length)),
                None if name == MANIFEST => listing.has_manifest = true,
                None if name == NEW_MANIFEST || name == "lost+found" => {}
                None => drop(listing.stranger.get_or_insert(name)),
            }
        }
        Ok(listing)
    }

    pub fn segment_path(&self, id: SegmentId) -> PathBuf {
        self.path.join(segment_name(id))
    }

    pub fn sync(&self) -> Result<(), Error> {
        self.disk.sync_directory(&self.path).during("sync", &self.path)
    }

    /// Writes and syncs a whole file. Its name is durable after the next [`Self::sync`].
    pub fn write_file(&self, path: &Path, contents: &[u8]) -> Result<(), Error> {
        let file = self.disk.create(path).during("create", path)?;
        file.write_at(&mut [IoSlice::new(contents)], 0).during("write", path)?;
        file.sync().during("sync", path)
    }

    /// Keeps a durable copy of bytes that the log is giving up on.
    pub fn set_aside(&self, position: Position, contents: &[u8]) -> Result<PathBuf, Error> {
        // The checksum keeps two different tails that were torn at one place apart.
        let (segment, checksum) = (position.segment().0, crc32fast::hash(contents));
        let name = format!("{segment:010}-{}-{checksum:08x}.aside", position.offset());
        let path = self.path.join(name);
        self.write_file(&path, contents)?;
        self.sync()?;
        Ok(path)
    }
}

fn segment_name(id: SegmentId) -> String {
    format!("{:010}.segment", id.0)
}
