//! Declaring, purging and deleting queues.

use std::collections::{BTreeSet, VecDeque};

use leveret_store::{DefinitionId, QueueId, Timestamp};

use super::bindings::Target;
use super::ready::Ready;
use super::{ClientId, ConsumerId, Core, ExchangeId};
use crate::definition::{Definition, QueueSpec, Resource};
use crate::equivalence;
use crate::error::Refusal;
use crate::settings::Settings;

/// How much a queue holds, and how many consume it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct QueueCounts {
    /// Messages that wait to be delivered.
    pub ready: u64,
    /// Consumers.
    pub consumers: usize,
}

/// The conditions of a delete.
#[derive(Clone, Copy, Debug, Default)]
pub struct DeleteIf {
    /// Only if the queue has no consumers.
    pub unused: bool,
    /// Only if it has no ready messages.
    pub empty: bool,
}

pub(super) struct Queue {
    pub spec: QueueSpec,
    pub settings: Settings,
    /// Present when the queue is durable.
    pub stored: Option<DefinitionId>,
    owner: Option<ClientId>,
    pub sources: BTreeSet<ExchangeId>,
    pub ready: Ready,
    /// Messages numbered below this may have been handed to a client.
    pub handed_below: u64,
    pub consumers: BTreeSet<ConsumerId>,
    /// The consumers in the order of their turns, less those that were found to have no credit.
    pub ring: VecDeque<ConsumerId>,
    /// Clients whose `get` waits for the head to be known.
    pub getters: BTreeSet<ClientId>,
    pub head_timer: Timestamp,
    pub is_scheduled: bool,
    /// The number of the last message that was routed here.
    pub last_routed: u64,
}

impl Queue {
    pub fn resource(&self) -> Resource {
        Resource::Queue(self.spec.name.clone())
    }

    pub fn check_owner(&self, client: ClientId) -> Result<(), Refusal> {
        match self.owner {
            Some(owner) if owner != client => Err(Refusal::Locked(self.resource())),
            _ => Ok(()),
        }
    }
}

impl Core {
    /// Creates a queue, or checks that the existing one is the same, which writes nothing.
    pub fn declare_queue(
        &mut self,
        client: ClientId,
        spec: QueueSpec,
    ) -> Result<QueueCounts, Refusal> {
        if let Ok(id) = self.find_queue(&spec.name) {
            let queue = &self.queues[&id];
            if queue.owner != spec.exclusive.then_some(client) {
                return Err(Refusal::Locked(queue.resource()));
            }
            equivalence::check_queue(&spec, &queue.spec)?;
            return Ok(self.counts(id));
        }
        let settings = Settings::of(&spec)?;
        let id = self.store.create_queue();
        let is_durable = spec.durable && !spec.exclusive;
        let stored = is_durable.then(|| self.define(&Definition::Queue(id, spec.clone())));
        let owner = spec.exclusive.then_some(client);
        self.clients[client].exclusive_queues.extend(owner.map(|_| id));
        self.add_queue(id, spec, settings, stored, owner);
        Ok(QueueCounts::default())
    }

    /// The counts of an existing queue.
    pub fn inspect_queue(&mut self, client: ClientId, name: &str) -> Result<QueueCounts, Refusal> {
        let id = self.access_queue(client, name)?;
        Ok(self.counts(id))
    }

    /// Drops a queue's ready messages, and returns how many there were.
    pub fn purge_queue(&mut self, client: ClientId, name: &str) -> Result<u64, Refusal> {
        let id = self.access_queue(client, name)?;
        let count = self.counts(id).ready;
        let queue = self.queues.get_mut(&id).expect("the queue was just found");
        queue.ready.purge(&mut self.store);
        self.is_topology_changed |= count > 0 && queue.stored.is_some();
        Ok(count)
    }

    /// Deletes a queue, and returns how many ready messages it had. A missing queue has none.
    pub fn delete_queue(
        &mut self,
        client: ClientId,
        name: &str,
        only: DeleteIf,
    ) -> Result<u64, Refusal> {
        let id = match self.access_queue(client, name) {
            Err(Refusal::NotFound(_)) => return Ok(0),
            found => found?,
        };
        let counts = self.counts(id);
        if only.empty && counts.ready > 0 {
            return Err(Refusal::NotEmpty(Resource::Queue(name.into())));
        }
        if only.unused && counts.consumers > 0 {
            return Err(Refusal::InUse(Resource::Queue(name.into())));
        }
        self.remove_queue(id);
        Ok(counts.ready)
    }

    fn counts(&mut self, id: QueueId) -> QueueCounts {
        // What earlier commands of this trip made deliverable is not ready any more.
        self.dispatch();
        let queue = &self.queues[&id];
        QueueCounts { ready: queue.ready.count(&self.store), consumers: queue.consumers.len() }
    }

    pub(super) fn find_queue(&self, name: &str) -> Result<QueueId, Refusal> {
        let id = self.queue_names.get(name.as_bytes()).copied();
        id.ok_or_else(|| Refusal::NotFound(Resource::Queue(name.into())))
    }

    pub(super) fn access_queue(&self, client: ClientId, name: &str) -> Result<QueueId, Refusal> {
        let id = self.find_queue(name)?;
        self.queues[&id].check_owner(client).map(|()| id)
    }

    pub(super) fn queue_mut(&mut self, id: QueueId) -> &mut Queue {
        self.queues.get_mut(&id).expect("the queue exists")
    }

    pub(super) fn add_queue(
        &mut self,
        id: QueueId,
        spec: QueueSpec,
        settings: Settings,
        stored: Option<DefinitionId>,
        owner: Option<ClientId>,
    ) {
        self.queue_names.insert(spec.name.as_bytes().into(), id);
        let queue = Queue {
            spec,
            settings,
            stored,
            owner,
            sources: BTreeSet::new(),
            ready: Ready::new(id, &self.store),
            handed_below: 0,
            consumers: BTreeSet::new(),
            ring: VecDeque::new(),
            getters: BTreeSet::new(),
            head_timer: Timestamp::NEVER,
            is_scheduled: false,
            last_routed: 0,
        };
        self.queues.insert(id, queue);
    }

    pub(super) fn remove_queue(&mut self, id: QueueId) {
        let abandoned = self.remove_bindings_to(Target::Queue(id));
        self.remove_exchanges(abandoned);
        self.wake_getters(id);
        let queue = self.queues.remove(&id).expect("the queue exists");
        self.queue_names.remove(queue.spec.name.as_bytes());
        if let Some(owner) = queue.owner.and_then(|owner| self.clients.get_mut(owner)) {
            owner.exclusive_queues.remove(&id);
        }
        queue.consumers.into_iter().for_each(|consumer| self.orphan_consumer(consumer));
        self.expiry.head_timers.remove(&(queue.head_timer, id));
        self.undefine(queue.stored);
        self.store.delete_queue(id);
    }
}
