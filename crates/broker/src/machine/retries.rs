//! Leases, and putting a message back after a pause.
//!
//! A retry moves the message's entry, and not its body, to the queue's delayed messages. So the
//! pause and the count of attempts survive a restart, and the message keeps its id and its expiry.

use std::mem;
use std::time::Duration;

use leveret_store::{Note, Timestamp};

use super::ready::Held;
use super::sessions::Outcome;
use super::{Core, SessionId};
use crate::error::Refusal;

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(600);

impl Core {
    /// Gives a delivery until `duration` from now. If it is still unacked then, it is retried.
    pub(crate) fn lease(
        &mut self,
        session: SessionId,
        tag: u64,
        duration: Duration,
    ) -> Result<(), Refusal> {
        let unacked =
            self.sessions[session].unacked.get_mut(tag).ok_or(Refusal::UnknownDeliveryTag(tag))?;
        let earlier = mem::replace(&mut unacked.lease_end, self.now.after(duration));
        self.expiry.leases.remove(&(earlier, session, tag));
        self.expiry.leases.extend((unacked.lease_end != Timestamp::NEVER).then_some((
            unacked.lease_end,
            session,
            tag,
        )));
        Ok(())
    }

    pub(super) fn end_first_lease(&mut self) {
        if let Some(&(_, session, tag)) = self.expiry.leases.first() {
            self.settle(session, tag, false, Outcome::RetryAfter(Duration::ZERO))
                .expect("a lease ends with its delivery");
        }
    }

    /// Sends a message that is out to the back of its lane after `pause`, or else after a pause
    /// that doubles with each attempt.
    pub(super) fn retry(&mut self, held: Held, pause: Option<Duration>) {
        let Some(queue) = self.queues.get_mut(&held.queue) else { return };
        let (entry, attempts) = (held.entry, held.entry.note().attempts);
        let growing = || FIRST_PAUSE.saturating_mul(1 << attempts.min(31)).min(LONGEST_PAUSE);
        let due = Some(pause.unwrap_or_else(growing))
            .filter(|it| !it.is_zero())
            .map(|it| self.now.after(it));
        let note = Note { attempts: attempts.saturating_add(1), ..entry.note() };
        queue.push(entry.body(), note, due, entry.deadline, &mut self.store);
        queue.lanes[held.lane()].settle(entry.sequence..entry.sequence + 1, &mut self.store);
        queue.schedule(&mut self.to_dispatch);
        self.watch_head(held.queue, held.lane());
    }
}
