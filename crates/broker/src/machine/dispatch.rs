//! Taking messages from the heads of queues, for consumers and for `get`.

use std::collections::VecDeque;
use std::mem;

use leveret_store::QueueId;

use super::clients::Delivery;
use super::queues::Queue;
use super::ready::Head;
use super::{Core, SessionId};
use crate::error::Refusal;

/// The answer to [`Core::get`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fetched {
    /// A message, and how many more are ready.
    Message(Delivery, u64),
    /// The queue has nothing ready.
    Empty,
    /// The head of the queue is still being fetched. Ask again when the client is woken.
    Pending,
}

impl Queue {
    /// Asks for a dispatch at the end of the trip.
    #[inline]
    pub fn schedule(&mut self, id: QueueId, to_dispatch: &mut VecDeque<QueueId>) {
        if !mem::replace(&mut self.is_scheduled, true) {
            to_dispatch.push_back(id);
        }
    }
}

impl Core {
    /// Takes one message for a session. With `auto_ack`, follow it with [`Self::confirm_sent`].
    pub fn get(
        &mut self,
        session: SessionId,
        queue: &str,
        auto_ack: bool,
    ) -> Result<Fetched, Refusal> {
        let client = self.sessions[session].client;
        let id = self.access_queue(client, queue)?;
        self.dispatch();
        self.schedule(id);
        Ok(match self.live_head(id) {
            Head::Ready(held) => {
                self.queue_mut(id).ready.take(held.entry.sequence);
                let delivery = self.hand_over(session, held, auto_ack, None);
                Fetched::Message(delivery, self.queues[&id].ready.count(&self.store))
            }
            Head::Empty => Fetched::Empty,
            Head::Pending => {
                self.queue_mut(id).getters.insert(client);
                Fetched::Pending
            }
        })
    }

    pub(super) fn schedule(&mut self, id: QueueId) {
        if let Some(queue) = self.queues.get_mut(&id) {
            queue.schedule(id, &mut self.to_dispatch);
        }
    }

    /// Looks at a queue again, now that the background work that its head waited for is done.
    pub(crate) fn retry(&mut self, id: QueueId) {
        self.wake_getters(id);
        self.schedule(id);
    }

    pub(super) fn wake_getters(&mut self, id: QueueId) {
        let getters = self.queues.get_mut(&id).map(|queue| mem::take(&mut queue.getters));
        let clients = getters.into_iter().flatten().filter_map(|client| self.clients.get(client));
        clients.for_each(|client| client.wake(&mut self.to_wake));
    }

    pub(super) fn dispatch(&mut self) {
        while let Some(id) = self.to_dispatch.pop_front() {
            let Some(queue) = self.queues.get_mut(&id) else { continue };
            queue.is_scheduled = false;
            if !queue.ring.is_empty() && !self.is_shutting_down {
                self.deliver_from(id);
            }
            self.watch_head(id);
        }
    }

    fn deliver_from(&mut self, id: QueueId) {
        while let Head::Ready(held) = self.live_head(id)
            && let Some(consumer) = self.next_turn(id)
        {
            self.queue_mut(id).ready.take(held.entry.sequence);
            self.clients[self.consumers[consumer].client].post(consumer, held, &mut self.to_wake);
        }
    }

    #[inline]
    pub(super) fn head(&mut self, id: QueueId) -> Head {
        self.queues.get_mut(&id).map_or(Head::Empty, |queue| queue.ready.head(&mut self.store))
    }

    /// The first ready message that has not expired. One that is due this very instant still
    /// counts, so that a time to live of 0 reaches a consumer that is waiting.
    #[inline]
    fn live_head(&mut self, id: QueueId) -> Head {
        loop {
            match self.head(id) {
                Head::Ready(held) if held.entry.deadline < self.now => {
                    if !self.expiry.has_budget() {
                        self.expiry.stalled.insert(id);
                        return Head::Pending;
                    }
                    self.expire(id, held.entry);
                }
                head => return head,
            }
        }
    }
}
