//! What a queue's handles share, and closing them.
//!
//! A queue is open, then closing while its subscribers take what it holds, then closed. Whoever
//! sees that the hand-over is done finishes the close, so nobody has to wait for it.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, AtomicU64, Ordering};
use std::time::Duration;

use leveret_store::QueueId;
use parking_lot::{Condvar, Mutex};

use super::broker::Broker;
use super::queue::Queue;
use super::target::Target;
use super::worker::{Worker, may_wait_for_workers};
use crate::engine::{ConsumerId, Core};
use crate::error::Error;

const OPEN: u8 = 0;
const CLOSING: u8 = 1;
const CLOSED: u8 = 2;
/// Messages can also leave by expiring, which no worker reports.
const RECHECK: Duration = Duration::from_millis(100);

pub(super) struct Subscription {
    pub target: Target,
    pub worker: Arc<Worker>,
    pub consumer: ConsumerId,
}

pub(super) struct QueueState {
    pub id: QueueId,
    pub name: String,
    pub subscriptions: Mutex<Vec<Subscription>>,
    phase: AtomicU8,
    /// Counts down while closing, so that exchanges that go on sending cannot keep it open.
    to_hand_over: AtomicU64,
    has_ended: Mutex<bool>,
    ended: Condvar,
}

impl QueueState {
    pub fn new(id: QueueId, name: String) -> Self {
        let (subscriptions, has_ended, ended) = Default::default();
        Self {
            id,
            name,
            subscriptions,
            phase: OPEN.into(),
            to_hand_over: 0.into(),
            has_ended,
            ended,
        }
    }

    pub fn handle(self: &Arc<Self>, broker: &Broker) -> Queue {
        Queue { broker: broker.clone(), state: self.clone(), lease: None }
    }

    pub fn is_closed(&self) -> bool {
        self.phase.load(Ordering::Relaxed) == CLOSED
    }

    #[inline]
    pub fn check_writable(&self, core: &Core) -> Result<(), Error> {
        self.check(core, OPEN)
    }

    #[inline]
    pub fn check_readable(&self, core: &Core) -> Result<(), Error> {
        self.check(core, CLOSING)
    }

    #[inline]
    fn check(&self, core: &Core, latest: u8) -> Result<(), Error> {
        match self.phase.load(Ordering::Relaxed) <= latest && core.queue_spec(self.id).is_some() {
            true => Ok(()),
            false => Err(Error::QueueClosed(self.name.clone())),
        }
    }

    pub fn note_handed_over(self: &Arc<Self>, broker: &Broker) {
        let _ = self
            .to_hand_over
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, |it| it.checked_sub(1));
        self.finish_close_if_due(broker);
    }

    pub fn finish_close_if_due(self: &Arc<Self>, broker: &Broker) {
        if self.phase.load(Ordering::Acquire) != CLOSING {
            return;
        }
        let consumers: Vec<_> = self.subscriptions.lock().iter().map(|it| it.consumer).collect();
        let is_drained = |core: &mut Core| {
            Ok(core.counts(self.id).ready == 0 && consumers.iter().all(|it| core.is_idle(*it)))
        };
        if consumers.is_empty()
            || self.to_hand_over.load(Ordering::Relaxed) == 0
            || broker.run(is_drained).unwrap_or(true)
        {
            // A broker that has stopped says so to the caller of `close`.
            let _ = self.handle(broker).end(false);
        }
    }
}

impl Queue {
    /// Refuses further sends, lets the subscribers take the messages that are ready, and closes
    /// every handle to the queue. Calls on them then fail with [`Error::QueueClosed`].
    ///
    /// What is left in a durable queue stays, and [`Broker::queue`] opens it again. A transient
    /// queue is deleted. Called from a callback, this returns at once and the rest follows.
    pub fn close(&self) -> Result<(), Error> {
        let state = &self.state;
        self.broker.run(|core| {
            if state.phase.load(Ordering::Relaxed) == OPEN {
                let counts = core.counts(state.id);
                // Each subscriber may have one message that is acked and not yet counted off.
                state.to_hand_over.store(
                    counts.ready + counts.unacked + counts.consumers as u64,
                    Ordering::Relaxed,
                );
                state.phase.fetch_max(CLOSING, Ordering::Release);
            }
            Ok(())
        })?;
        loop {
            state.finish_close_if_due(&self.broker);
            let mut has_ended = state.has_ended.lock();
            if *has_ended || !may_wait_for_workers() {
                return self.broker.run(|_| Ok(()));
            }
            state.ended.wait_for(&mut has_ended, RECHECK);
        }
    }

    /// Deletes the queue with its messages and its bindings, and closes every handle to it. It does
    /// not wait for subscribers.
    pub fn discard(&self) -> Result<(), Error> {
        self.end(true)?;
        self.broker.declare(|_| Ok(()))
    }

    pub(super) fn end(&self, must_delete: bool) -> Result<(), Error> {
        let state = &self.state;
        let subscriptions = {
            let mut subscriptions = state.subscriptions.lock();
            state.phase.store(CLOSED, Ordering::Relaxed);
            mem::take(&mut *subscriptions)
        };
        let ended = self.cancel_subscriptions(subscriptions).and_then(|()| {
            self.broker.run(|core| {
                core.wake_waiters(state.id, u64::MAX);
                if core.queue_spec(state.id).is_some_and(|spec| must_delete || !spec.durable) {
                    core.remove_queue(state.id);
                }
                Ok(())
            })
        });
        *state.has_ended.lock() = true;
        state.ended.notify_all();
        ended
    }
}
