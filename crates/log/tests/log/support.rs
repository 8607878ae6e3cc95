use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use leveret_log::disk::SimulatedDisk;
use leveret_log::{Damage, Error, Location, Log, Options, Position, Recovery};

/// Small segments, and no thread that would write behind the test's back.
pub fn manual(segment_bytes: u32) -> Options {
    let mut options = Options::default();
    options.segment_bytes = segment_bytes;
    options.sync_thread = false;
    options
}

pub fn open_simulated(disk: &SimulatedDisk, segment_bytes: u32) -> Result<(Log, Recovery), Error> {
    let mut options = manual(segment_bytes);
    options.disk = Arc::new(disk.clone());
    Log::open("/log", options)
}

pub fn payload(number: usize, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(number as u64).fill(&mut bytes);
    bytes
}

/// Every intact record, and the damage between them.
pub fn scan_all(log: &Log) -> (Vec<(Location, Vec<u8>)>, Vec<Damage>) {
    let (mut records, mut damage) = (Vec::new(), Vec::new());
    let mut scan = log.scan(Position::START);
    loop {
        match scan.next_record() {
            Ok(Some(record)) => records.push((record.location, record.payload.to_vec())),
            Ok(None) => return (records, damage),
            Err(Error::Damaged(found)) => damage.push(found),
            Err(error) => panic!("{error}"),
        }
    }
}

pub fn segment_path(directory: &Path, position: Position) -> PathBuf {
    directory.join(format!("{:010}.segment", position.segment().0))
}

pub fn offset(position: Position) -> u64 {
    position.0 & u64::from(u32::MAX)
}

pub fn overwrite(file: &Path, offset: u64, bytes: &[u8]) {
    fs::OpenOptions::new().write(true).open(file).unwrap().write_all_at(bytes, offset).unwrap();
}

pub fn flip_bit(file: &Path, offset: u64) {
    overwrite(file, offset, &[fs::read(file).unwrap()[offset as usize] ^ 0x10]);
}

pub fn contents(directory: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let read = |path: PathBuf| (path.clone(), fs::read(path).unwrap_or_default());
    fs::read_dir(directory).unwrap().map(|entry| read(entry.unwrap().path())).collect()
}

/// The directory as `kill -9` would leave it now.
pub fn snapshot(directory: &Path) -> tempfile::TempDir {
    let copy = tempfile::tempdir().unwrap();
    for (path, bytes) in contents(directory) {
        fs::write(copy.path().join(path.file_name().unwrap()), bytes).unwrap();
    }
    copy
}
