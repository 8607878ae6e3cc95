//! Moving dead letters.
//!
//! A dead letter is a new record, since its headers change, so its old one must be read first. That
//! happens outside the core. Until then the message stays unsettled in its queue; then it is settled
//! there and enqueued in its targets by the same commit.

use std::sync::Arc;

use leveret_log::Location;
use leveret_store::{Entry, QueueId};

use super::Core;
use crate::death::{Death, DeathReason};
use crate::error::Refusal;
use crate::message::{MessageView, Publication};
use crate::settings::DeadLetterRoute;

/// One round reads about this much.
const ROUND_BYTES: usize = 1 << 20;
const ROUND_MESSAGES: usize = 1024;

pub(super) struct Dying {
    queue: QueueId,
    entry: Entry,
    reason: DeathReason,
    /// Kept here, so that deleting the queue right after a rejection does not lose the message.
    route: Arc<DeadLetterRoute>,
}

impl Core {
    /// Ends a message that is out: it will be dead-lettered if its queue says where, or is dropped.
    pub(super) fn kill(&mut self, queue: QueueId, entry: Entry, reason: DeathReason) {
        match self.queues.get(&queue).and_then(|it| it.settings.dead_letters.clone()) {
            Some(route) => self.expiry.dying.push_back(Dying { queue, entry, reason, route }),
            None => self.settle_one(queue, &entry),
        }
    }

    /// The records of the next few dead letters, in order.
    pub(crate) fn dying_records(&self) -> Vec<Location> {
        let mut bytes = 0;
        let records = self.expiry.dying.iter().map(|dying| dying.entry.body()).take(ROUND_MESSAGES);
        let fits = |record: &Location| {
            bytes += record.framed_bytes();
            bytes - record.framed_bytes() < ROUND_BYTES
        };
        records.take_while(fits).collect()
    }

    /// Moves the next dead letter, given its record. Without one it is only settled.
    pub(crate) fn dead_letter(
        &mut self,
        record: Option<&[u8]>,
    ) -> Result<(), leveret_store::Error> {
        let Some(dying) = self.expiry.dying.pop_front() else { return Ok(()) };
        match record.map_or(Ok(()), |record| self.republish(&dying, record)) {
            Ok(()) => self.settle_one(dying.queue, &dying.entry),
            Err(Refusal::Storage(error)) => return Err(error),
            Err(refusal) => {
                if self.expiry.held.is_empty() {
                    tracing::warn!(reason = ?refusal.to_string(), "dead letters stay in their queue for now");
                }
                self.expiry.held.push(dying);
            }
        }
        Ok(())
    }

    /// Tries the dead letters that were refused again, since what refused them may have changed.
    pub(super) fn release_dead_letters(&mut self) {
        self.expiry.dying.extend(self.expiry.held.drain(..));
    }

    fn republish(&mut self, dying: &Dying, record: &[u8]) -> Result<(), Refusal> {
        let malformed = || leveret_store::Error::Malformed(dying.entry.body().position);
        let (old, origin) = MessageView::with_origin(record).ok_or_else(malformed)?;
        let old_properties = old.parsed_properties();
        let DeadLetterRoute { queue, exchange, routing_key } = &*dying.route;
        let death = Death {
            queue,
            reason: dying.reason,
            exchange: old.exchange,
            routing_key: old.routing_key,
            origin,
            time_seconds: self.now.seconds(),
        };
        let mut properties = Vec::with_capacity(old.properties.len() + 512);
        let history = death.record(&old_properties, &mut properties);
        let origin = origin.after_death(routing_key.is_some());
        let routing_key = routing_key.as_deref().unwrap_or(old.routing_key);
        let message =
            MessageView { exchange, routing_key, properties: &properties, body: old.body };
        let publication = Publication::new(message)?;

        self.router.plan.clear();
        self.route(&publication)?;
        self.router.plan.retain(|(target, _)| !history.is_cycle(&self.queues[target].spec.name));
        self.enqueue(&publication, 0..self.router.plan.len(), origin)?;
        Ok(())
    }
}
