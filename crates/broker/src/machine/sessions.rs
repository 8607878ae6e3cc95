//! Sessions: delivery tags, acks and rejections.

use std::collections::BTreeSet;
use std::mem;
use std::ops::Range;
use std::time::Duration;

use leveret_store::{Entry, QueueId, Timestamp};

use super::clients::Delivery;
use super::ready::Held;
use super::unacked::{Unacked, UnackedList};
use super::{ClientId, ConsumerId, Core, SessionId};
use crate::death::DeathReason;
use crate::error::Refusal;

/// What a consumer decides about a delivery.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It is done with.
    Ack,
    /// It goes back to its place in the queue.
    Requeue,
    /// It goes to the queue's dead-letter exchange, or is dropped if there is none.
    Reject,
    /// It goes to the back of the queue after this pause.
    RetryAfter(Duration),
    /// The same, after a pause that doubles with each attempt.
    BackOff,
    /// It was never shown to anyone, and goes back as it was.
    Release,
}

pub(super) struct Session {
    pub client: ClientId,
    last_tag: u64,
    pub unacked: UnackedList,
    pub consumers: BTreeSet<ConsumerId>,
    /// The limit on all its consumers together, or 0, and how much of it they use.
    prefetch: u16,
    pub in_flight: usize,
    /// Consumers that wait for that credit, in the order of their turns.
    pub parked: Vec<ConsumerId>,
}

impl Session {
    pub fn has_credit(&self) -> bool {
        self.prefetch == 0 || self.in_flight < self.prefetch.into()
    }
}

impl Core {
    /// Adds a session to a client.
    pub fn open_session(&mut self, client: ClientId) -> SessionId {
        let (unacked, consumers, parked) = Default::default();
        let session =
            Session { client, last_tag: 0, unacked, consumers, prefetch: 0, in_flight: 0, parked };
        let id = self.sessions.insert(session);
        self.clients[client].sessions.insert(id);
        id
    }

    /// Removes a session with its consumers. Its unacked messages go back.
    pub fn close_session(&mut self, id: SessionId) {
        for consumer in mem::take(&mut self.sessions[id].consumers) {
            self.cancel(consumer);
        }
        self.settle(id, 0, true, Outcome::Requeue).expect("tag 0 means all");
        let session = self.sessions.remove(id).expect("the session exists");
        self.clients[session.client].sessions.remove(&id);
    }

    /// Limits the unacked messages of all the session's consumers together. 0 is no limit.
    pub fn set_session_prefetch(&mut self, id: SessionId, prefetch: u16) {
        self.sessions[id].prefetch = prefetch;
        self.return_session_credit(id, 0);
    }

    /// Settles the delivery with `tag`, and with `multiple` every earlier one too. With `multiple`,
    /// tag 0 means all of them.
    #[inline]
    pub fn settle(
        &mut self,
        id: SessionId,
        tag: u64,
        multiple: bool,
        outcome: Outcome,
    ) -> Result<(), Refusal> {
        if !self.sessions[id].unacked.take(tag, multiple, &mut self.settling) {
            return Err(Refusal::UnknownDeliveryTag(tag));
        }
        self.settle_taken(id, outcome);
        Ok(())
    }

    /// Acks each of these deliveries that is unacked, and fails if any is not.
    pub(crate) fn ack_each(&mut self, deliveries: &[(SessionId, u64)]) -> Result<(), Refusal> {
        let mut unknown = None;
        for run in deliveries.chunk_by(|a, b| a.0 == b.0) {
            let unacked = &mut self.sessions[run[0].0].unacked;
            let missed =
                run.iter().filter(|(_, tag)| !unacked.take(*tag, false, &mut self.settling));
            unknown = missed.fold(unknown, |first, (_, tag)| first.or(Some(*tag)));
            self.settle_taken(run[0].0, Outcome::Ack);
        }
        unknown.map_or(Ok(()), |tag| Err(Refusal::UnknownDeliveryTag(tag)))
    }

    #[inline]
    fn settle_taken(&mut self, id: SessionId, outcome: Outcome) {
        let mut taken = mem::take(&mut self.settling);
        for run in taken.chunk_by(|a, b| a.1.consumer == b.1.consumer) {
            if let Some(consumer) = run[0].1.consumer {
                self.return_consumer_credit(consumer, run.len());
                self.return_session_credit(id, run.len());
            }
        }
        for (tag, unacked) in taken.iter().filter(|(_, it)| it.lease_end != Timestamp::NEVER) {
            self.expiry.leases.remove(&(unacked.lease_end, id, *tag));
        }
        let messages = taken.drain(..).map(|(_, unacked)| unacked.held);
        match outcome {
            Outcome::Ack => self.settle_all(messages),
            Outcome::Release => messages.for_each(|held| self.put_back(held)),
            Outcome::RetryAfter(pause) => messages.for_each(|held| self.retry(held, Some(pause))),
            Outcome::BackOff => messages.for_each(|held| self.retry(held, None)),
            Outcome::Requeue => {
                messages.for_each(|it| self.put_back(Held { redelivered: true, ..it }))
            }
            Outcome::Reject => {
                messages.for_each(|it| self.kill(it.queue, it.entry, DeathReason::Rejected))
            }
        }
        taken.shrink_to(4096);
        self.settling = taken;
    }

    pub(super) fn is_unacked(&self, id: SessionId, tag: u64) -> bool {
        self.sessions[id].unacked.index_of(tag).is_some()
    }

    pub(super) fn return_session_credit(&mut self, id: SessionId, count: usize) {
        let session = &mut self.sessions[id];
        session.in_flight -= count;
        if session.has_credit() {
            mem::take(&mut session.parked).into_iter().for_each(|consumer| self.unpark(consumer));
        }
    }

    /// Gives a message that is out of its queue the session's next tag.
    #[inline]
    pub(super) fn hand_over(
        &mut self,
        id: SessionId,
        held: Held,
        auto_ack: bool,
        consumer: Option<ConsumerId>,
    ) -> Delivery {
        let lane = &mut self.queue_mut(held.queue).lanes[held.lane()];
        lane.handed_below = lane.handed_below.max(held.entry.sequence + 1);
        let session = &mut self.sessions[id];
        session.last_tag += 1;
        match auto_ack {
            true => self.clients[session.client].sending.push(held),
            false => session
                .unacked
                .push(session.last_tag, Unacked { held, consumer, lease_end: Timestamp::NEVER }),
        }
        held.delivery(session.last_tag)
    }

    /// Settles messages that are out, joining neighbours into runs.
    #[inline]
    pub(super) fn settle_all(&mut self, messages: impl IntoIterator<Item = Held>) {
        let mut messages = messages.into_iter().peekable();
        while let Some(first) = messages.next() {
            let place = |held: &Held| (held.queue, held.lane());
            let mut run = first.entry.sequence..first.entry.sequence + 1;
            while messages
                .next_if(|it| place(it) == place(&first) && it.entry.sequence == run.end)
                .is_some()
            {
                run.end += 1;
            }
            self.settle_run(first.queue, first.lane(), run);
        }
    }

    pub(super) fn settle_one(&mut self, id: QueueId, entry: &Entry) {
        self.settle_run(id, entry.note().lane.into(), entry.sequence..entry.sequence + 1);
    }

    /// Settles a run of messages that are out, unless their queue is gone.
    fn settle_run(&mut self, id: QueueId, lane: usize, sequences: Range<u64>) {
        if let Some(queue) = self.queues.get_mut(&id) {
            queue.lanes[lane].settle(sequences, &mut self.store);
        }
    }

    /// Makes a message that is out ready again, unless its queue is gone.
    pub(super) fn put_back(&mut self, held: Held) {
        if let Some(queue) = self.queues.get_mut(&held.queue) {
            queue.lanes[held.lane()].put_back(held, &mut self.store);
            queue.schedule(&mut self.to_dispatch);
        }
    }
}
