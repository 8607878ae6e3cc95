//! Routing a message, and putting it in its queues. Its body is written once, however many they are.

use std::mem;

use leveret_store::{QueueId, Timestamp};

use super::bindings::Target;
use super::{Core, ExchangeId};
use crate::death::Origin;
use crate::definition::Resource;
use crate::error::Refusal;
use crate::message::Publication;

/// A commit is closed between two messages once it is this long.
const COMMIT_BYTES: usize = 1 << 20;

/// What became of a published message.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Routed {
    /// How many queues took it.
    pub queue_count: usize,
    /// Whether it may be confirmed only once its trip's commit is durable.
    pub needs_sync: bool,
}

/// Scratch space, so that routing allocates nothing.
#[derive(Default)]
pub(super) struct Router {
    /// Numbers each message. A target that has this number has been reached already.
    message_number: u64,
    targets: Vec<Target>,
    pub queues: Vec<QueueId>,
}

impl Core {
    /// Routes a message, and adds it once to each queue that it reaches.
    #[inline]
    pub fn publish(&mut self, publication: &Publication<'_>) -> Result<Routed, Refusal> {
        let message = &publication.message;
        self.check_body_bytes(message.body.len() as u64)?;
        let resource =
            || Resource::Exchange(String::from_utf8_lossy(message.exchange).into_owned());
        match self.route(publication) {
            None => return Err(Refusal::NotFound(resource())),
            Some(true) => return Err(Refusal::InternalExchange(resource())),
            Some(false) => {}
        }
        if self.store.uncommitted_bytes() > COMMIT_BYTES {
            self.commit()?;
        }
        Ok(self.enqueue(publication, Origin::Published)?)
    }

    fn check_body_bytes(&self, bytes: u64) -> Result<(), Refusal> {
        let limit = self.max_body_bytes;
        if bytes > limit { Err(Refusal::TooLarge { bytes, limit }) } else { Ok(()) }
    }

    /// Fills the router's list of queues. Returns whether the exchange is internal, if it exists.
    #[inline]
    pub(super) fn route(&mut self, publication: &Publication<'_>) -> Option<bool> {
        let message = &publication.message;
        self.router.queues.clear();
        if message.exchange.is_empty() {
            self.router.queues.extend(self.queue_names.get(message.routing_key));
            return Some(false);
        }
        let first = *self.exchange_names.get(message.exchange)?;
        self.follow_bindings(first, publication);
        Some(self.exchanges[first].spec.internal)
    }

    fn follow_bindings(&mut self, first: ExchangeId, publication: &Publication<'_>) {
        let Router { message_number, targets, queues } = &mut self.router;
        *message_number += 1;
        let is_new =
            |last_routed: &mut u64| mem::replace(last_routed, *message_number) != *message_number;
        targets.clear();
        targets.push(Target::Exchange(first));
        let mut visited = 0;
        while let Some(&target) = targets.get(visited) {
            visited += 1;
            match target {
                Target::Queue(id) => {
                    let queue = self.queues.get_mut(&id).expect("a binding's queue exists");
                    queues.extend(is_new(&mut queue.last_routed).then_some(id));
                }
                Target::Exchange(id) => {
                    let exchange = &mut self.exchanges[id];
                    if is_new(&mut exchange.last_routed) {
                        let (key, headers) = (publication.message.routing_key, publication.headers);
                        exchange.matcher.route(key, headers, &mut |found| targets.push(found));
                    }
                }
            }
        }
    }

    /// Adds a message to the queues in the router's list.
    #[inline]
    pub(super) fn enqueue(
        &mut self,
        publication: &Publication<'_>,
        origin: Origin,
    ) -> Result<Routed, leveret_store::Error> {
        let mut routed = Routed { queue_count: self.router.queues.len(), needs_sync: false };
        if routed.queue_count == 0 {
            return Ok(routed);
        }
        let body = publication.message.write(origin, &mut self.store)?;
        for id in &self.router.queues {
            let queue = self.queues.get_mut(id).expect("a routed queue exists");
            let ttl = publication.ttl.into_iter().chain(queue.settings.message_ttl).min();
            self.store.enqueue(*id, body, ttl.map_or(Timestamp::NEVER, |ttl| self.now.after(ttl)));
            let is_persistent = publication.is_persistent || queue.settings.is_quorum;
            routed.needs_sync |= is_persistent && queue.stored.is_some();
            queue.schedule(*id, &mut self.to_dispatch);
        }
        Ok(routed)
    }
}
