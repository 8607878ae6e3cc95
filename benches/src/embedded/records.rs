//! The records that a writer writes.

use std::slice::ChunksExact;

use crate::message::{ID_BYTES, MessageId, Pattern};

/// The pattern of every record of this size.
pub fn pattern(record_bytes: usize) -> Pattern {
    Pattern::new(0, record_bytes)
}

/// One writer's current batch.
pub struct Records {
    pattern: Pattern,
    next: MessageId,
    record_bytes: usize,
    bytes: Vec<u8>,
}

impl Records {
    pub fn new(writer: u16, batch_records: usize, record_bytes: usize) -> Self {
        Self {
            pattern: pattern(record_bytes),
            next: MessageId { publisher: writer, sequence: 0 },
            record_bytes,
            bytes: vec![0; batch_records * record_bytes],
        }
    }

    /// Moves on to the next batch.
    pub fn advance(&mut self) -> &Self {
        for record in self.bytes.chunks_exact_mut(self.record_bytes) {
            let (identity, filler) = self.pattern.body(self.next);
            record[..ID_BYTES].copy_from_slice(&identity);
            record[ID_BYTES..].copy_from_slice(&filler[..self.record_bytes - ID_BYTES]);
            self.next.sequence += 1;
        }
        self
    }

    pub fn writer(&self) -> u16 {
        self.next.publisher
    }

    /// The records of this batch and all before it.
    pub fn total(&self) -> u64 {
        self.next.sequence
    }

    pub fn iter(&self) -> ChunksExact<'_, u8> {
        self.bytes.chunks_exact(self.record_bytes)
    }

    /// The record, if the batch has just one.
    pub fn single(&self) -> Option<&[u8]> {
        (self.bytes.len() == self.record_bytes).then_some(&self.bytes)
    }

    /// The records, end to end.
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }
}
