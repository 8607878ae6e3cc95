//! Putting messages in their queues. A body is written once, however many queues take it.

use std::ops::Range;

use leveret_log::Position;
use leveret_store::{Note, Timestamp};

use super::{Core, SessionId};
use crate::death::Origin;
use crate::error::Refusal;
use crate::message::Publication;
use crate::settings::QueueType;

/// A commit is closed between two messages once it is this long.
const COMMIT_BYTES: usize = 1 << 20;
/// The most enqueues and acks in one atomic step. Their commit is sure to fit in a record.
const ATOMIC_CHANGES: usize = 1 << 22;

/// What became of a published message.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Routed {
    /// How many queues took it.
    pub queue_count: usize,
    /// Whether it may be confirmed only once its trip's commit is durable.
    pub needs_sync: bool,
    /// If any took it: where its record is, and its number in the last of them.
    pub(crate) record: Position,
    pub(crate) sequence: u64,
}

impl Core {
    /// Routes a message, and adds it once to each queue that it reaches.
    #[inline]
    pub fn publish(&mut self, publication: &Publication<'_>) -> Result<Routed, Refusal> {
        self.router.plan.clear();
        let part = self.plan(publication)?;
        if self.store.uncommitted_bytes() > COMMIT_BYTES {
            self.commit()?;
        }
        Ok(self.enqueue(publication, part, Origin::Published)?)
    }

    /// Publishes messages and acks deliveries in one commit, or refuses and does none of it.
    pub(crate) fn transact(
        &mut self,
        publications: &[Publication<'_>],
        acks: &[(SessionId, u64)],
        mut published: impl FnMut(Routed),
    ) -> Result<(), Refusal> {
        if let Some((_, tag)) = acks.iter().find(|(session, tag)| !self.is_unacked(*session, *tag))
        {
            return Err(Refusal::UnknownDeliveryTag(*tag));
        }
        self.router.plan.clear();
        let mut parts = Vec::with_capacity(publications.len());
        for publication in publications {
            parts.push(self.plan(publication)?);
            if self.router.plan.len() + acks.len() > ATOMIC_CHANGES {
                self.router.plan = Vec::new();
                return Err(Refusal::TooManyChanges(ATOMIC_CHANGES));
            }
        }
        for (publication, part) in publications.iter().zip(parts) {
            published(self.enqueue(publication, part, Origin::Published)?);
        }
        self.router.plan.clear();
        self.router.plan.shrink_to(4096);
        self.ack_each(acks)
    }

    /// Adds a message to the queues in its part of the plan.
    #[inline]
    pub(super) fn enqueue(
        &mut self,
        publication: &Publication<'_>,
        part: Range<usize>,
        origin: Origin,
    ) -> Result<Routed, leveret_store::Error> {
        let mut routed = Routed { queue_count: part.len(), ..Routed::default() };
        if part.is_empty() {
            return Ok(routed);
        }
        let body = publication.message.write(origin, &mut self.store)?;
        routed.record = body.position;
        for &(id, lane) in &self.router.plan[part] {
            let queue = self.queues.get_mut(&id).expect("a routed queue exists");
            let (note, delay, own_ttl) = match queue.is_stream() {
                true => (Note { time: self.now, ..Note::default() }, None, None),
                false => (Note { lane, ..Note::default() }, publication.delay, publication.ttl),
            };
            let due = delay.map(|delay| self.now.after(delay));
            let ttl = own_ttl.into_iter().chain(queue.settings.message_ttl).min();
            let expires = ttl.map_or(Timestamp::NEVER, |ttl| due.unwrap_or(self.now).after(ttl));
            routed.sequence = queue.push(body, note, due, expires, &mut self.store);
            let is_persistent =
                publication.is_persistent || queue.settings.queue_type != QueueType::Classic;
            routed.needs_sync |= is_persistent && queue.stored.is_some();
            queue.schedule(&mut self.to_dispatch);
        }
        Ok(routed)
    }
}
