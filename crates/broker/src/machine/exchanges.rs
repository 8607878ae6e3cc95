//! Declaring and deleting exchanges.

use std::collections::{BTreeMap, BTreeSet};

use leveret_store::DefinitionId;

use super::bindings::{BindingKey, Target};
use super::{Core, ExchangeId};
use crate::definition::{Definition, ExchangeSpec, RESERVED_PREFIX, Resource};
use crate::equivalence;
use crate::error::Refusal;
use crate::routing::{ExchangeKind, RoutingTable};

const SYSTEM_EXCHANGES: [(&str, ExchangeKind); 5] = [
    ("amq.direct", ExchangeKind::Direct),
    ("amq.fanout", ExchangeKind::Fanout),
    ("amq.topic", ExchangeKind::Topic),
    ("amq.headers", ExchangeKind::Headers),
    ("amq.match", ExchangeKind::Headers),
];

pub(super) struct Exchange {
    pub spec: ExchangeSpec,
    stored: Option<DefinitionId>,
    pub table: RoutingTable<Target>,
    /// The bindings from here, each with its stored definition if it is durable.
    pub bindings: BTreeMap<Target, BTreeMap<BindingKey, Option<DefinitionId>>>,
    /// The exchanges that are bound to this one.
    pub sources: BTreeSet<ExchangeId>,
    /// The number of the last message that was routed through here.
    pub last_routed: u64,
}

impl Core {
    /// Creates an exchange, or checks that the existing one is the same.
    pub fn declare_exchange(&mut self, spec: ExchangeSpec) -> Result<(), Refusal> {
        match self.find_exchange(&spec.name) {
            Ok(id) => equivalence::check_exchange(&spec, &self.exchanges[id].spec),
            Err(Refusal::NotFound(_)) if spec.name.starts_with(RESERVED_PREFIX) => {
                Err(Refusal::ReservedName("exchange", spec.name))
            }
            Err(Refusal::NotFound(_)) => {
                let stored = spec.durable.then(|| self.define(&Definition::Exchange(spec.clone())));
                self.add_exchange(spec, stored);
                Ok(())
            }
            Err(refusal) => Err(refusal),
        }
    }

    /// What an exchange was declared with.
    pub fn inspect_exchange(&self, name: &str) -> Result<&ExchangeSpec, Refusal> {
        Ok(&self.exchanges[self.find_exchange(name)?].spec)
    }

    /// Deletes an exchange and its bindings. One that does not exist is no error.
    pub fn delete_exchange(&mut self, name: &str, if_unused: bool) -> Result<(), Refusal> {
        let resource = || Resource::Exchange(name.into());
        match self.find_exchange(name) {
            _ if name.starts_with(RESERVED_PREFIX) => Err(Refusal::SystemExchange(resource())),
            Ok(id) if if_unused && !self.exchanges[id].bindings.is_empty() => {
                Err(Refusal::InUse(resource()))
            }
            Ok(id) => {
                self.remove_exchanges(vec![id]);
                self.release_dead_letters();
                Ok(())
            }
            Err(Refusal::NotFound(_)) => Ok(()),
            Err(refusal) => Err(refusal),
        }
    }

    /// The names of the exchanges, in no order.
    pub(crate) fn exchange_names(&self) -> impl Iterator<Item = &str> {
        self.exchanges.values().map(|exchange| &*exchange.spec.name)
    }

    pub(super) fn find_exchange(&self, name: &str) -> Result<ExchangeId, Refusal> {
        self.exchange_names.get(name.as_bytes()).copied().ok_or_else(|| match name {
            "" => Refusal::DefaultExchange,
            _ => Refusal::NotFound(Resource::Exchange(name.into())),
        })
    }

    pub(super) fn add_system_exchanges(&mut self) {
        for (name, kind) in SYSTEM_EXCHANGES {
            self.add_exchange(ExchangeSpec::durable(name, kind), None);
        }
    }

    pub(super) fn add_exchange(&mut self, spec: ExchangeSpec, stored: Option<DefinitionId>) {
        let (name, table) = (spec.name.as_bytes().into(), RoutingTable::new(spec.kind));
        let (bindings, sources) = Default::default();
        let exchange = Exchange { spec, stored, table, bindings, sources, last_routed: 0 };
        self.exchange_names.insert(name, self.exchanges.insert(exchange));
    }

    /// Removes exchanges, and then the auto-delete ones that this leaves unbound. It loops rather
    /// than recurses, since a chain of them can be any length.
    pub(super) fn remove_exchanges(&mut self, mut doomed: Vec<ExchangeId>) {
        while let Some(id) = doomed.pop() {
            let Some(exchange) = self.exchanges.get(id) else { continue };
            for target in exchange.bindings.keys().copied().collect::<Vec<_>>() {
                self.remove_bindings(id, target);
            }
            doomed.extend(self.remove_bindings_to(Target::Exchange(id)));
            if let Some(exchange) = self.exchanges.remove(id) {
                self.exchange_names.remove(exchange.spec.name.as_bytes());
                self.undefine(exchange.stored);
            }
        }
    }
}
