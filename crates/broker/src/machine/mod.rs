//! The broker as a deterministic state machine. Commands and the time go in; log records and
//! deliveries come out. It owns no socket, thread or clock, and never waits for the disk.
//!
//! - Every unsettled message is either ready in its queue, or out: in a mailbox, unacked in a
//!   session, being sent to an auto-ack consumer, or on its way to a dead-letter exchange.
//! - Commands only note which queues changed. Those are dispatched once, when the trip ends.
//! - A command that is refused changes nothing.

mod bindings;
mod clients;
mod consumers;
mod dead_letters;
mod dispatch;
mod exchanges;
mod expiry;
mod publish;
mod queues;
mod ready;
mod restore;
mod sessions;
mod unacked;

use std::collections::VecDeque;
use std::task::Waker;

use foldhash::HashMap;
use leveret_log::Position;
use leveret_store::{DefinitionId, IdMap, QueueId, Store, Timestamp, codec};
use slotmap::SlotMap;

pub use clients::{Delivery, Event};
pub use consumers::ConsumerSpec;
pub use dispatch::Fetched;
pub use publish::Routed;
pub use queues::{DeleteIf, QueueCounts};
pub use sessions::Outcome;

use crate::definition::Definition;

slotmap::new_key_type! {
    /// A connection, or one user of the library.
    pub struct ClientId;
    /// A channel: it numbers deliveries and holds the unacked ones.
    pub struct SessionId;
    /// A subscription of a session to a queue.
    pub struct ConsumerId;
    struct ExchangeId;
}

/// What a trip's changes wait for. Each is durable once the log is synced that far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Commit {
    /// The end of every change so far.
    pub all: Position,
    /// The end of the last change to durable queues, exchanges and bindings, purges included.
    pub topology: Position,
}

/// The state of a broker. [`Engine::run`](crate::engine::Engine::run) lends it out.
///
/// # Panics
/// A command panics if it names a client or a session that was closed.
pub struct Core {
    pub(crate) store: Store,
    now: Timestamp,
    max_body_bytes: u64,
    queues: IdMap<QueueId, queues::Queue>,
    queue_names: HashMap<Box<[u8]>, QueueId>,
    exchanges: SlotMap<ExchangeId, exchanges::Exchange>,
    exchange_names: HashMap<Box<[u8]>, ExchangeId>,
    clients: SlotMap<ClientId, clients::Client>,
    sessions: SlotMap<SessionId, sessions::Session>,
    consumers: SlotMap<ConsumerId, consumers::Consumer>,
    router: publish::Router,
    expiry: expiry::Expiry,
    /// Scratch space for the deliveries that one command settles.
    settling: Vec<unacked::Unacked>,
    to_dispatch: VecDeque<QueueId>,
    to_wake: Vec<Waker>,
    commit: Commit,
    is_topology_changed: bool,
    is_shutting_down: bool,
}

impl Core {
    /// Starts a trip.
    pub(crate) fn begin(&mut self, now: Timestamp) {
        self.now = now;
        self.expiry.renew_budget();
    }

    /// Ends a trip: delivers what can be delivered, and commits.
    pub(crate) fn finish(&mut self) -> Result<Commit, leveret_store::Error> {
        self.dispatch();
        self.commit()?;
        self.store.log().check()?;
        Ok(self.commit)
    }

    fn commit(&mut self) -> Result<(), leveret_store::Error> {
        self.commit.all = self.commit.all.max(self.store.commit()?);
        if std::mem::take(&mut self.is_topology_changed) {
            self.commit.topology = self.commit.all;
        }
        Ok(())
    }

    /// The wakers of the clients that have news. They are woken after the lock is released.
    pub(crate) fn take_wakers(&mut self) -> Vec<Waker> {
        std::mem::take(&mut self.to_wake)
    }

    fn define(&mut self, definition: &Definition) -> DefinitionId {
        let mut bytes = Vec::new();
        codec::encode(definition, &mut bytes);
        self.is_topology_changed = true;
        self.store.define(&bytes)
    }

    fn undefine(&mut self, stored: Option<DefinitionId>) {
        if let Some(id) = stored {
            self.is_topology_changed = true;
            self.store.undefine(id);
        }
    }
}
