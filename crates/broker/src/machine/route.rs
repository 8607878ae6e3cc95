//! Working out where a message goes. This changes nothing, so it may still be refused.

use std::mem;
use std::ops::Range;

use leveret_store::QueueId;

use super::bindings::Target;
use super::exchanges::Exchange;
use super::queue::Queue;
use super::{Core, ExchangeId};
use crate::definition::Resource;
use crate::error::Refusal;
use crate::hooks::{self, Matchers};
use crate::message::Publication;
use crate::routing::ExchangeKind;

/// Scratch space, so that routing allocates nothing.
#[derive(Default)]
pub(super) struct Router {
    /// Numbers each message. A target that has this number has been reached already.
    message_number: u64,
    targets: Vec<Target>,
    /// Each queue that a message goes to, and its lane there.
    pub plan: Vec<(QueueId, u8)>,
    pub matchers: Matchers,
}

impl Core {
    pub(crate) fn has_matcher(&self, name: &str) -> bool {
        self.router.matchers.0.contains_key(name)
    }

    /// Adds a publisher's message to the plan, and returns its part of it.
    #[inline]
    pub(super) fn plan(&mut self, publication: &Publication<'_>) -> Result<Range<usize>, Refusal> {
        let (message, start) = (&publication.message, self.router.plan.len());
        let (bytes, limit) = (message.body.len() as u64, self.max_body_bytes);
        if bytes > limit {
            return Err(Refusal::TooLarge { bytes, limit });
        }
        let resource =
            || Resource::Exchange(String::from_utf8_lossy(message.exchange).into_owned());
        match self.route(publication)? {
            None => Err(Refusal::NotFound(resource())),
            Some(true) => Err(Refusal::InternalExchange(resource())),
            Some(false) => Ok(start..self.router.plan.len()),
        }
    }

    /// Adds a message to the plan. Returns whether its exchange is internal, if that exists.
    #[inline]
    pub(super) fn route(&mut self, publication: &Publication<'_>) -> Result<Option<bool>, Refusal> {
        let message = &publication.message;
        if publication.queue.is_some() || message.exchange.is_empty() {
            let id =
                publication.queue.or_else(|| self.queue_names.get(message.routing_key).copied());
            if let Some(queue) = id.and_then(|id| self.queues.get(&id)) {
                self.router.plan.push((queue.id, queue.pick_lane(publication)?));
            }
            return Ok(Some(false));
        }
        let Some(&first) = self.exchange_names.get(message.exchange) else { return Ok(None) };
        self.follow_bindings(first, publication)?;
        Ok(Some(self.exchanges[first].spec.internal))
    }

    fn follow_bindings(
        &mut self,
        first: ExchangeId,
        publication: &Publication<'_>,
    ) -> Result<(), Refusal> {
        let Router { message_number, targets, plan, matchers } = &mut self.router;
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
                    if is_new(&mut queue.last_routed) {
                        plan.push((id, queue.pick_lane(publication)?));
                    }
                }
                Target::Exchange(id) => {
                    let exchange = &mut self.exchanges[id];
                    if is_new(&mut exchange.last_routed) {
                        exchange.route(publication, matchers, targets)?;
                    }
                }
            }
        }
        Ok(())
    }
}

impl Exchange {
    #[inline]
    fn route(
        &mut self,
        publication: &Publication<'_>,
        matchers: &Matchers,
        targets: &mut Vec<Target>,
    ) -> Result<(), Refusal> {
        let message = &publication.message;
        if self.spec.kind != ExchangeKind::Custom {
            self.table.route(message.routing_key, publication.headers, &mut |it| targets.push(it));
            return Ok(());
        }
        let (name, resource) = (self.spec.matcher(), || Resource::Exchange(self.spec.name.clone()));
        let matcher =
            matchers.0.get(name).ok_or_else(|| Refusal::NoMatcher(resource(), name.into()))?;
        let matching = self
            .bindings
            .iter()
            .filter(|(_, keys)| keys.keys().any(|key| matcher.matches(message, &key.view())));
        hooks::call(|| targets.extend(matching.map(|(target, _)| *target)))
            .ok_or_else(|| Refusal::HookPanicked(resource()))
    }
}

impl Queue {
    #[inline]
    fn pick_lane(&self, publication: &Publication<'_>) -> Result<u8, Refusal> {
        let last = self.settings.lanes.len() - 1;
        if !self.needs_picker() {
            return Ok((last as u8).saturating_sub(publication.priority));
        }
        let picker = self.picker.as_ref().ok_or_else(|| Refusal::NoLanePicker(self.resource()))?;
        match hooks::call(|| picker.0(&publication.message)) {
            Some(lane) if lane <= last => Ok(lane as u8),
            Some(lane) => Err(Refusal::NoSuchLane(self.resource(), lane)),
            None => Err(Refusal::HookPanicked(self.resource())),
        }
    }
}
