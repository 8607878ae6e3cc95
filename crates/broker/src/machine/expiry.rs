//! Expiring messages when they are due, wherever they stand.
//!
//! Each queue has one timer for its head, and the store has one for each message that is due
//! before an earlier one. The two are merged, so that messages expire in order of deadline.
//! A trip expires a bounded number, so that a million at once stall nobody.

use std::collections::{BTreeSet, VecDeque};
use std::mem;

use leveret_store::{Entry, QueueId, Timestamp};

use super::Core;
use super::dead_letters::Dying;
use super::ready::Head;
use crate::death::DeathReason;

const EXPIRIES_PER_TRIP: usize = 1024;

#[derive(Default)]
pub(super) struct Expiry {
    /// No later than each queue's first ready message is due.
    pub head_timers: BTreeSet<(Timestamp, QueueId)>,
    /// Queues whose expired heads had to wait for the next trip.
    pub stalled: BTreeSet<QueueId>,
    /// Messages that wait to be read and dead-lettered, in the order that they died.
    pub dying: VecDeque<Dying>,
    spent: usize,
}

impl Expiry {
    pub fn renew_budget(&mut self) {
        self.spent = self.dying.len();
    }

    pub fn has_budget(&self) -> bool {
        self.spent < EXPIRIES_PER_TRIP
    }
}

impl Core {
    /// When background work is next needed: loading a page, expiring or dead-lettering.
    pub(crate) fn next_chore(&self) -> Timestamp {
        let Expiry { stalled, dying, .. } = &self.expiry;
        if !stalled.is_empty() || !dying.is_empty() || self.store.needs_load() {
            return Timestamp(0);
        }
        self.first_head_timer().min(self.store.next_timer())
    }

    fn first_head_timer(&self) -> Timestamp {
        self.expiry.head_timers.first().map_or(Timestamp::NEVER, |timer| timer.0)
    }

    /// Expires what is due.
    pub(crate) fn run_timers(&mut self) {
        // Queues that someone is waiting on come first.
        mem::take(&mut self.expiry.stalled).into_iter().for_each(|queue| self.retry(queue));
        self.dispatch();
        while self.expiry.has_budget() {
            if self.first_head_timer() <= self.store.next_timer().min(self.now) {
                self.fire_head_timer();
            } else if let Some((queue, entry)) =
                self.store.fire_timer(self.now.min(self.first_head_timer()))
            {
                self.expire(queue, entry);
            } else if self.first_head_timer() > self.now || self.store.needs_load() {
                break;
            }
        }
    }

    fn fire_head_timer(&mut self) {
        let Some((due, id)) = self.expiry.head_timers.pop_first() else { return };
        self.queue_mut(id).head_timer = Timestamp::NEVER;
        match self.head(id) {
            Head::Ready(held) if held.entry.deadline <= due => self.expire(id, held.entry),
            _ => self.expiry.spent += 1,
        }
        self.watch_head(id);
    }

    /// Brings a queue's timer forward if its head is due sooner. A timer that is too early stays,
    /// and is set again when it fires.
    pub(super) fn watch_head(&mut self, id: QueueId) {
        if self.store.has_deadlines(id)
            && let Head::Ready(held) = self.head(id)
            && let Some(queue) = self.queues.get_mut(&id)
            && held.entry.deadline < queue.head_timer
        {
            let earlier = mem::replace(&mut queue.head_timer, held.entry.deadline);
            self.expiry.head_timers.remove(&(earlier, id));
            self.expiry.head_timers.insert((held.entry.deadline, id));
        }
    }

    /// Expires a message, unless it is out. Then it expires if it comes back.
    pub(super) fn expire(&mut self, id: QueueId, entry: Entry) {
        self.expiry.spent += 1;
        if self.queue_mut(id).ready.take(entry.sequence) {
            self.kill(id, entry, DeathReason::Expired);
        }
    }
}
