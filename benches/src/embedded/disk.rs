//! What the benchmark asks of the file system.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// The magic numbers of tmpfs and ramfs.
const MEMORY_FILE_SYSTEMS: [u32; 2] = [0x0102_1994, 0x8584_58f6];

pub fn is_memory(path: &Path) -> io::Result<bool> {
    Ok(MEMORY_FILE_SYSTEMS.contains(&(rustix::fs::statfs(path)?.f_type as u32)))
}

/// Syncs a file or a directory.
pub fn sync(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

/// Makes a new directory and the files in it durable.
pub fn sync_new_directory(directory: &Path) -> io::Result<()> {
    fs::read_dir(directory)?.try_for_each(|entry| sync(&entry?.path()))?;
    sync(directory)?;
    sync(&directory.join(".."))
}

/// The blocks that a file or a tree takes, so that holes do not count.
pub fn allocated_bytes(path: &Path) -> io::Result<u64> {
    let metadata = fs::symlink_metadata(path)?;
    let mut bytes = metadata.blocks() * 512;
    if metadata.is_dir() {
        for entry in fs::read_dir(path)? {
            bytes += allocated_bytes(&entry?.path())?;
        }
    }
    Ok(bytes)
}
