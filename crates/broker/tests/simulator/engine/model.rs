//! The reference model: plain lists.

use std::collections::{BTreeMap, BTreeSet};

use leveret::Timestamp;

/// The queues that the workload uses. Each has a durable dead-letter queue, which always exists.
pub const QUEUES: [&str; 5] = ["plain", "ttl", "lossy", "other", "transient"];
pub const KEYS: [&str; 2] = ["a", "b"];

pub fn queue_ttl_milliseconds(queue: &str) -> Option<u64> {
    (queue == "ttl").then_some(300)
}

pub fn dead_letter_queue(queue: &str) -> Option<String> {
    (queue != "lossy" && queue != "transient").then(|| format!("{queue}.dead"))
}

pub fn body(id: u64) -> Vec<u8> {
    let words = if id.is_multiple_of(97) { 1500 } else { 1 + id as usize % 23 };
    id.to_le_bytes().repeat(words)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Ready,
    Unacked(u64),
    /// Rejected or expired. Until the chores are done it may be in either queue, but not in both.
    Doomed,
}

#[derive(Clone, Debug)]
pub struct Message {
    pub id: u64,
    pub deadline: Timestamp,
    pub state: State,
}

#[derive(Clone, Debug, Default)]
pub struct Model {
    pub queues: BTreeMap<&'static str, Vec<Message>>,
    /// The dead letters of each queue, in no order.
    pub dead: BTreeMap<&'static str, BTreeSet<u64>>,
    pub bindings: BTreeSet<(&'static str, &'static str)>,
}

/// What a recovered broker holds.
#[derive(Debug, Default)]
pub struct Observed {
    pub queues: BTreeMap<&'static str, Vec<u64>>,
    pub dead: BTreeMap<&'static str, BTreeSet<u64>>,
    pub bindings: BTreeSet<(&'static str, &'static str)>,
}

impl Model {
    pub fn messages(&mut self) -> impl Iterator<Item = &mut Message> {
        self.queues.values_mut().flatten()
    }

    pub fn expire(&mut self, now: Timestamp) {
        let due = self.messages().filter(|it| it.state == State::Ready && it.deadline < now);
        due.for_each(|message| message.state = State::Doomed);
    }

    /// Moves the doomed messages that `has_moved` picks to their dead-letter queues.
    pub fn bury(&mut self, has_moved: impl Fn(&str, u64) -> bool) {
        for (queue, messages) in &mut self.queues {
            let moved =
                messages.extract_if(.., |it| it.state == State::Doomed && has_moved(queue, it.id));
            let moved: Vec<_> = moved.map(|message| message.id).collect();
            if dead_letter_queue(queue).is_some() {
                self.dead.entry(queue).or_default().extend(moved);
            }
        }
    }

    pub fn delete(&mut self, queue: &str) {
        self.queues.remove(queue);
        self.bindings.retain(|(bound, _)| *bound != queue);
    }

    /// This model after a restart, if that can explain `observed`.
    pub fn restarted_as(&self, observed: &Observed) -> Option<Self> {
        let mut model = self.clone();
        model.delete("transient");
        model.bury(|queue, id| !observed.queues.get(queue).is_some_and(|ids| ids.contains(&id)));
        model.messages().for_each(|message| message.state = State::Ready);
        model.dead.retain(|_, ids| !ids.is_empty());
        let ids = |(queue, messages): (&&'static str, &Vec<Message>)| {
            (*queue, messages.iter().map(|it| it.id).collect())
        };
        let queues: BTreeMap<_, Vec<_>> = model.queues.iter().map(ids).collect();
        (queues == observed.queues
            && model.dead == observed.dead
            && model.bindings == observed.bindings)
            .then_some(model)
    }
}
