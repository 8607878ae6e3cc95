//! Consumers, their credit, and their turns.
//!
//! A consumer is either in its queue's ring, or parked. It is parked when its turn comes and it has
//! no credit, and goes to the back of the ring when what it lacked returns.

use std::mem;

use leveret_store::QueueId;

use super::{ClientId, ConsumerId, Core, SessionId};
use crate::error::Refusal;

/// How a consumer takes messages.
#[derive(Clone, Copy, Debug, Default)]
pub struct ConsumerSpec {
    /// Whether a message is settled as it is sent. Then no prefetch applies.
    pub auto_ack: bool,
    /// Whether it must be the queue's only consumer.
    pub exclusive: bool,
    /// The most unacked messages that it may hold. 0 is no limit.
    pub prefetch: u16,
}

pub(super) struct Consumer {
    pub spec: ConsumerSpec,
    pub session: SessionId,
    pub client: ClientId,
    queue: QueueId,
    in_flight: usize,
    /// Parked for want of its own credit. The session and the client list those parked for theirs.
    is_full: bool,
}

impl Core {
    /// Subscribes a session to a queue.
    pub fn consume(
        &mut self,
        session: SessionId,
        queue: &str,
        spec: ConsumerSpec,
    ) -> Result<ConsumerId, Refusal> {
        let client = self.sessions[session].client;
        let queue = self.access_consumable(client, queue)?;
        if let Some(other) = self.queues[&queue].consumers.first()
            && (spec.exclusive || self.consumers[*other].spec.exclusive)
        {
            return Err(Refusal::InExclusiveUse(self.queues[&queue].resource()));
        }
        let id = self.consumers.insert(Consumer {
            spec,
            session,
            client,
            queue,
            in_flight: 0,
            is_full: false,
        });
        self.sessions[session].consumers.insert(id);
        self.queue_mut(queue).consumers.insert(id);
        self.unpark(id);
        Ok(id)
    }

    /// Ends a consumer, if it has not ended already. What it has taken stays unacked in its session.
    pub fn cancel(&mut self, id: ConsumerId) {
        let Some(consumer) = self.remove_consumer(id) else { return };
        let queue = self.queue_mut(consumer.queue);
        queue.consumers.remove(&id);
        queue.ring.retain(|other| *other != id);
        if queue.spec.auto_delete && queue.consumers.is_empty() && !self.is_shutting_down {
            self.remove_queue(consumer.queue);
        }
    }

    /// Whether a consumer has no message in its mailbox or unacked.
    pub(crate) fn is_idle(&self, id: ConsumerId) -> bool {
        self.consumers.get(id).is_none_or(|consumer| consumer.in_flight == 0)
    }

    /// Ends a consumer whose queue is gone, and tells its client.
    pub(super) fn orphan_consumer(&mut self, id: ConsumerId) {
        if let Some(consumer) = self.remove_consumer(id) {
            let client = &mut self.clients[consumer.client];
            client.cancelled.push(id);
            client.notify(&mut self.to_wake);
        }
    }

    fn remove_consumer(&mut self, id: ConsumerId) -> Option<Consumer> {
        let consumer = self.consumers.remove(id)?;
        let (session, client) =
            (&mut self.sessions[consumer.session], &mut self.clients[consumer.client]);
        session.consumers.remove(&id);
        session.parked.retain(|other| *other != id);
        client.parked.retain(|other| *other != id);
        let unsent = client.recall(id);
        self.reopen_mailbox(consumer.client);
        if !consumer.spec.auto_ack {
            self.return_session_credit(consumer.session, unsent.len());
        }
        unsent.into_iter().for_each(|held| self.put_back(held));
        Some(consumer)
    }

    /// Gives the queue's next turn to a consumer that has credit, and takes that credit.
    #[inline]
    pub(super) fn next_turn(&mut self, queue: QueueId) -> Option<ConsumerId> {
        let ring = &mut self.queues.get_mut(&queue)?.ring;
        loop {
            let id = ring.pop_front()?;
            let consumer = &mut self.consumers[id];
            let (session, client) =
                (&mut self.sessions[consumer.session], &mut self.clients[consumer.client]);
            let ConsumerSpec { auto_ack, prefetch, .. } = consumer.spec;
            if !auto_ack && prefetch != 0 && consumer.in_flight >= prefetch.into() {
                consumer.is_full = true;
            } else if !auto_ack && !session.has_credit() {
                session.parked.push(id);
            } else if !client.has_room() {
                client.parked.push(id);
            } else {
                consumer.in_flight += usize::from(!auto_ack);
                session.in_flight += usize::from(!auto_ack);
                ring.push_back(id);
                return Some(id);
            }
        }
    }

    #[inline]
    pub(super) fn return_consumer_credit(&mut self, id: ConsumerId, count: usize) {
        if let Some(consumer) = self.consumers.get_mut(id) {
            consumer.in_flight -= count;
            if mem::take(&mut consumer.is_full) {
                self.unpark(id);
            }
        }
    }

    pub(super) fn unpark(&mut self, id: ConsumerId) {
        let queue_id = self.consumers[id].queue;
        // The queue is gone while its consumers are being ended.
        if let Some(queue) = self.queues.get_mut(&queue_id) {
            queue.ring.push_back(id);
            queue.schedule(&mut self.to_dispatch);
        }
    }
}
