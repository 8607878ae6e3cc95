//! Looking through a queue without consuming it: to list its messages, or to cancel one.
//!
//! Both may meet a page that is on the disk. They then return `None`, and go on from their cursor
//! once the queue's waiters are woken.

use leveret_log::Position;
use leveret_store::{Lookup, QueueId};

use super::Core;
use super::clients::Delivery;
use crate::settings::Lane;

/// How far a look through a queue has got.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Cursor {
    lanes_done: usize,
    last_sequence: Option<u64>,
}

impl Cursor {
    fn next_lane(&mut self) {
        *self = Self { lanes_done: self.lanes_done + 1, last_sequence: None };
    }
}

impl Core {
    /// Looks at up to `most` entries: the ready ones in the order that they would be delivered, and
    /// then the delayed ones. Returns whether that was all.
    pub(crate) fn browse(
        &mut self,
        id: QueueId,
        cursor: &mut Cursor,
        most: usize,
        found: &mut Vec<Delivery>,
    ) -> Option<bool> {
        for _ in 0..most {
            let Some(lane) = self.queues[&id].lanes.get(cursor.lanes_done) else {
                return Some(true);
            };
            let lookup = match (lane.order, cursor.last_sequence) {
                (Lane::Fifo, last) => {
                    self.store.first_from(lane.index, last.map_or(0, |it| it + 1))
                }
                (Lane::Lifo, last) => self.store.last_before(lane.index, last.unwrap_or(u64::MAX)),
            };
            match lookup {
                Lookup::Found(entry) => {
                    cursor.last_sequence = Some(entry.sequence);
                    found.extend(lane.if_ready(entry).map(|held| held.delivery(0)));
                }
                Lookup::End => cursor.next_lane(),
                Lookup::Cold => return (!found.is_empty()).then_some(false),
            }
        }
        Some(false)
    }

    /// Removes the ready or delayed message whose record is at `record`. Returns whether it did.
    pub(crate) fn cancel_message(
        &mut self,
        id: QueueId,
        record: Position,
        cursor: &mut Cursor,
    ) -> Option<bool> {
        // The delayed ones first, so that a message that comes due meanwhile is still found.
        let lanes = &mut self.queues.get_mut(&id).expect("the queue exists").lanes;
        for lane in lanes.iter_mut().rev().skip(cursor.lanes_done) {
            match self.store.find_body(lane.index, record, cursor.last_sequence.get_or_insert(0)) {
                Lookup::Found(entry) if lane.take(entry.sequence) => {
                    lane.settle(entry.sequence..entry.sequence + 1, &mut self.store);
                    return Some(true);
                }
                Lookup::Found(_) => break,
                Lookup::End => cursor.next_lane(),
                Lookup::Cold => return None,
            }
        }
        Some(false)
    }
}
