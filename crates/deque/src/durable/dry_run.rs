//! A disk that reads and locks like the one under it, and drops every change.
//!
//! A store can be opened on it and asked what it holds, since recovery reads back nothing that it
//! has changed.

use std::io::{self, IoSlice};
use std::path::Path;
use std::sync::Arc;

use leveret_log::disk::{DirectoryLock, Disk, DiskFile};

/// Methods that succeed and do nothing.
macro_rules! ignore {
    ($($name:ident($($type:ty),*);)*) => {$(
        fn $name(&self, $(_: $type),*) -> io::Result<()> {
            Ok(())
        }
    )*};
}

#[derive(Debug)]
pub(super) struct DryRun(pub Arc<dyn Disk>);

impl Disk for DryRun {
    ignore! {
        create_directory(&Path);
        sync_directory(&Path);
        sync_ancestors(&Path);
        rename(&Path, &Path);
        remove(&Path);
    }

    fn check_writable(&self, path: &Path) -> io::Result<()> {
        self.0.check_writable(path)
    }

    fn lock_directory(&self, path: &Path) -> io::Result<DirectoryLock> {
        self.0.lock_directory(path)
    }

    fn list(&self, path: &Path) -> io::Result<Vec<(String, u64)>> {
        self.0.list(path)
    }

    fn create(&self, _: &Path) -> io::Result<Box<dyn DiskFile>> {
        Ok(Box::new(Unchanged(None)))
    }

    fn open(&self, path: &Path) -> io::Result<Box<dyn DiskFile>> {
        Ok(Box::new(Unchanged(Some(self.0.open(path)?))))
    }

    fn random(&self) -> u64 {
        self.0.random()
    }
}

/// A real file, or one that was never created.
struct Unchanged(Option<Box<dyn DiskFile>>);

impl DiskFile for Unchanged {
    ignore! {
        write_at(&mut [IoSlice<'_>], u64);
        set_length(u64);
        sync();
    }

    fn length(&self) -> io::Result<u64> {
        self.0.as_ref().map_or(Ok(0), |file| file.length())
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        self.0.as_ref().ok_or(io::ErrorKind::UnexpectedEof)?.read_at(buffer, offset)
    }
}
