//! Which of a queue's messages are ready, and in what order.
//!
//! The ready messages are those that came back, which all lie before the cursor, and then the
//! unsettled ones from the cursor on. So a message that comes back takes its original place.

use std::collections::{BTreeMap, BTreeSet};

use leveret_store::{Entry, Lookup, QueueId, Store};

/// A message that is out of its queue but not settled, or about to be.
#[derive(Clone, Copy, Debug)]
pub(super) struct Held {
    pub queue: QueueId,
    pub entry: Entry,
    pub redelivered: bool,
}

pub(super) enum Head {
    Ready(Held),
    /// Not known until background work is done.
    Pending,
    Empty,
}

pub(super) struct Ready {
    queue: QueueId,
    cursor: u64,
    returned: BTreeMap<u64, Held>,
    /// Messages from the cursor on that a timer has taken out.
    taken_ahead: BTreeSet<u64>,
    out_count: u64,
    /// Messages numbered below this may have been delivered before the restart.
    delivered_below: u64,
}

impl Ready {
    pub fn new(queue: QueueId, store: &Store) -> Self {
        let (returned, taken_ahead) = Default::default();
        let delivered_below = store.delivered_below(queue);
        Self { queue, cursor: 0, returned, taken_ahead, out_count: 0, delivered_below }
    }

    pub fn count(&self, store: &Store) -> u64 {
        store.message_count(self.queue).saturating_sub(self.out_count)
    }

    #[inline]
    pub fn head(&mut self, store: &mut Store) -> Head {
        if let Some((_, held)) = self.returned.first_key_value() {
            return Head::Ready(*held);
        }
        loop {
            match store.first_from(self.queue, self.cursor) {
                Lookup::Found(entry) if self.taken_ahead.remove(&entry.sequence) => {
                    self.cursor = entry.sequence + 1;
                }
                Lookup::Found(entry) => {
                    self.cursor = entry.sequence;
                    let redelivered = entry.sequence < self.delivered_below;
                    return Head::Ready(Held { queue: self.queue, entry, redelivered });
                }
                Lookup::Cold => return Head::Pending,
                Lookup::End => return Head::Empty,
            }
        }
    }

    /// Takes an unsettled message out, wherever it stands. Returns `false` if it is out already.
    #[inline]
    pub fn take(&mut self, sequence: u64) -> bool {
        let is_taken = if sequence < self.cursor {
            self.returned.remove(&sequence).is_some()
        } else if sequence == self.cursor && !self.taken_ahead.contains(&sequence) {
            self.cursor += 1;
            true
        } else {
            self.taken_ahead.insert(sequence)
        };
        self.out_count += u64::from(is_taken);
        is_taken
    }

    /// Makes a message that was taken from the head ready again.
    pub fn put_back(&mut self, held: Held) {
        self.out_count -= 1;
        self.returned.insert(held.entry.sequence, held);
    }

    /// Settles a run of messages that are out.
    #[inline]
    pub fn settle(&mut self, sequences: std::ops::Range<u64>, store: &mut Store) {
        self.out_count -= sequences.end - sequences.start;
        for sequence in sequences.start.max(self.cursor)..sequences.end {
            self.taken_ahead.remove(&sequence);
        }
        store.settle(self.queue, sequences);
    }

    /// Settles every ready message.
    pub fn purge(&mut self, store: &mut Store) {
        for sequence in std::mem::take(&mut self.returned).into_keys() {
            store.settle(self.queue, sequence..sequence + 1);
        }
        for taken in std::mem::take(&mut self.taken_ahead) {
            store.settle(self.queue, self.cursor..taken);
            self.cursor = taken + 1;
        }
        let end = store.next_sequence(self.queue);
        store.settle(self.queue, self.cursor..end);
        self.cursor = end;
    }
}
