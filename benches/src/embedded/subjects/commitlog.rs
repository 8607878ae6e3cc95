//! commitlog never syncs its segment, not even in `flush`, and cannot rebuild its index. So each
//! append is followed by `fdatasync` on both files, outside the lock so that writers overlap.

use std::fs::File;
use std::path::Path;

use anyhow::{Result, anyhow};
use commitlog::message::{MessageBuf, MessageSet};
use commitlog::{CommitLog, LogOptions, ReadLimit};
use parking_lot::Mutex;

use super::Subject;
use crate::embedded::audit::Audit;
use crate::embedded::records::Records;

/// Holds the largest record, and stays in the CPU's cache.
const READ_BYTES: usize = 256 << 10;

pub struct Commitlog {
    log: Mutex<(CommitLog, MessageBuf)>,
    segment: File,
    index: File,
}

pub fn open(directory: &Path) -> Result<Commitlog> {
    let mut options = LogOptions::new(directory);
    // One segment holds a whole run, so the files to sync never change.
    options.segment_max_bytes(u32::MAX as usize).message_max_bytes(usize::MAX);
    let log = Mutex::new((CommitLog::new(options)?, MessageBuf::default()));
    let file = |extension| File::open(directory.join(format!("{:020}.{extension}", 0)));
    Ok(Commitlog { log, segment: file("log")?, index: file("index")? })
}

impl Subject for Commitlog {
    fn append(&self, records: &Records) -> Result<()> {
        {
            let (log, buffer) = &mut *self.log.lock();
            buffer.clear();
            for record in records.iter() {
                buffer.push(record).map_err(|error| anyhow!("{error:?}"))?;
            }
            log.append(buffer)?;
        }
        self.segment.sync_data()?;
        Ok(self.index.sync_data()?)
    }

    fn scan(&mut self, audit: &mut Audit) -> Result<()> {
        let (log, mut offset) = (&self.log.get_mut().0, 0);
        loop {
            // This verifies the checksums.
            let messages = log.read(offset, ReadLimit::max_bytes(READ_BYTES))?;
            if messages.is_empty() {
                return Ok(());
            }
            messages.iter().try_for_each(|message| audit.take(message.payload()))?;
            offset += messages.len() as u64;
        }
    }
}
