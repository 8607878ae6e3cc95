//! Publisher confirms on one channel.
//!
//! One cumulative ack covers everything up to the last message that a sync has reached. A message
//! that needs no sync is acked at once, on its own if earlier ones are still waiting.

use std::collections::VecDeque;

use leveret::engine::Position;

use crate::codec::Method;

#[derive(Default)]
pub(super) struct Confirms {
    last_tag: u64,
    /// The last message of this trip that needs a sync.
    uncommitted: Option<u64>,
    /// The last such message of each earlier trip, and where that trip's commit ends.
    waiting: VecDeque<(u64, Position)>,
    /// Every message up to here can be acked, and up to `acked` has been.
    safe: u64,
    acked: u64,
    overtaking: Vec<u64>,
}

impl Confirms {
    pub fn is_owed(&self) -> bool {
        self.uncommitted.is_some() || !self.waiting.is_empty() || self.safe > self.acked
    }

    #[inline]
    pub fn publish(&mut self, needs_sync: bool) {
        self.last_tag += 1;
        if needs_sync {
            self.uncommitted = Some(self.last_tag);
        } else if self.uncommitted.is_none() && self.waiting.is_empty() {
            self.safe = self.last_tag;
        } else {
            self.overtaking.push(self.last_tag);
        }
    }

    /// Notes where the trip's commit ends. Returns whether any message waits for that.
    pub fn commit(&mut self, end: Position) -> bool {
        self.uncommitted.take().map(|tag| self.waiting.push_back((tag, end))).is_some()
    }

    pub fn send(&mut self, channel: u16, durable: Position, output: &mut Vec<u8>) {
        while let Some((tag, _)) = self.waiting.pop_front_if(|(_, end)| *end <= durable) {
            self.safe = tag;
        }
        if self.safe > self.acked {
            Method::BasicAck { delivery_tag: self.safe, multiple: self.safe > self.acked + 1 }
                .encode_frame(channel, output);
            self.acked = self.safe;
        }
        for delivery_tag in self.overtaking.drain(..).filter(|tag| *tag > self.acked) {
            Method::BasicAck { delivery_tag, multiple: false }.encode_frame(channel, output);
        }
    }
}
