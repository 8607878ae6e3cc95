//! yaque never syncs, so each send is followed by `fdatasync` on its segment, outside the lock so
//! that writers overlap. An ack saves the receiver's position and syncs that file.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use parking_lot::Mutex;
use yaque::{QueueIter, Receiver, ReceiverBuilder, Sender, SenderBuilder};

use super::Subject;
use crate::embedded::audit::Audit;
use crate::embedded::records::Records;
use crate::embedded::{Plan, Workload};

pub struct Yaque {
    directory: PathBuf,
    sender: Mutex<Sender>,
    segment: File,
    /// With the file that holds its position. It watches the segment, which slows sends, so it is
    /// open only where it is needed.
    receiver: Option<(Receiver, File)>,
}

pub fn open(directory: &Path, plan: Plan) -> Result<Yaque> {
    // One segment holds a whole run, so the file to sync never changes.
    let sender = Mutex::new(SenderBuilder::new().segment_size(u64::MAX).open(directory)?);
    let segment = File::open(directory.join("0.q"))?;
    let is_receiving = matches!(plan.workload, Workload::RoundTrip | Workload::Open);
    let receiver = is_receiving.then(|| open_receiver(directory)).transpose()?;
    Ok(Yaque { directory: directory.into(), sender, segment, receiver })
}

fn open_receiver(directory: &Path) -> Result<(Receiver, File)> {
    let builder = ReceiverBuilder::new().save_every_nth(None).save_every(None);
    let mut receiver = builder.open(directory)?;
    receiver.save()?;
    Ok((receiver, File::open(directory.join("recv-metadata"))?))
}

impl Subject for Yaque {
    fn append(&self, records: &Records) -> Result<()> {
        self.sender.lock().try_send_batch(records.iter()).map_err(|error| anyhow!("{error}"))?;
        Ok(self.segment.sync_data()?)
    }

    fn consume(&mut self, count: usize, audit: &mut Audit) -> Result<()> {
        let (receiver, position) = self.receiver.as_mut().context("no receiver is open")?;
        let batch = receiver.try_recv_batch(count).map_err(|error| match error {
            yaque::TryRecvError::Io(error) => error.into(),
            yaque::TryRecvError::QueueEmpty => anyhow!("there is too little to receive"),
        })?;
        batch.iter().try_for_each(|record| audit.take(record))?;
        batch.commit()?;
        receiver.save()?;
        Ok(position.sync_data()?)
    }

    fn scan(&mut self, audit: &mut Audit) -> Result<()> {
        // The iterator needs the receiver's lock.
        self.receiver = None;
        QueueIter::open(&self.directory)?.try_for_each(|record| audit.take(&record?))
    }
}
