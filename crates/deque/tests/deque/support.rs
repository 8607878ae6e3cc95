use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use leveret_deque::{Deque, DurableDeque, End, Error, OpenError, Options};
use leveret_log::disk::SimulatedDisk;

/// Small enough that a few items reach pages, checkpoints and new segments.
pub fn options(segment_bytes: u32, page_entries: u16) -> Options {
    let mut options = Options::default();
    options.log.sync_thread = false;
    (options.log.segment_bytes, options.page_entries) = (segment_bytes, page_entries);
    options
}

pub fn open_on(disk: &SimulatedDisk, mut options: Options) -> Result<DurableDeque, OpenError> {
    options.log.disk = Arc::new(disk.clone());
    DurableDeque::open_with("/deque", options)
}

/// An item of 16 bytes that can be found in a file.
pub fn item(number: u64) -> Vec<u8> {
    format!("item-{number:011}").into_bytes()
}

pub fn push_all(deque: &mut dyn Deque, end: End, items: &[Vec<u8>]) -> Result<(), Error> {
    deque.push(end, &items.iter().map(Vec::as_slice).collect::<Vec<_>>())
}

pub fn files(directory: impl AsRef<Path>) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    paths.map(|path| (path.clone(), fs::read(path).unwrap())).collect()
}
