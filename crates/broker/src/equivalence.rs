//! Whether a second declaration says the same as the first, checked in RabbitMQ's order.

use std::fmt::Display;

use crate::definition::{ExchangeSpec, MATCHER, QueueSpec, Resource};
use crate::error::Refusal;
use crate::fields::{Table, Value};
use crate::settings::{self, QUEUE_TYPE};

/// The flag or argument, as received and as it is.
type Difference = (&'static str, String, String);

pub(crate) fn check_queue(received: &QueueSpec, current: &QueueSpec) -> Result<(), Refusal> {
    let queue_type =
        |spec: &QueueSpec| spec.arguments.get(QUEUE_TYPE).map_or("classic".into(), show);
    let arguments = [
        settings::MESSAGE_TTL,
        settings::DEAD_LETTER_EXCHANGE,
        settings::DEAD_LETTER_ROUTING_KEY,
        settings::MAX_LENGTH_BYTES,
        settings::MAX_PRIORITY,
        settings::MAX_AGE,
        settings::LANES,
    ];
    let difference = flag("durable", received.durable, current.durable)
        .filter(|_| !current.exclusive)
        .or_else(|| flag("auto_delete", received.auto_delete, current.auto_delete))
        .or_else(|| {
            arguments
                .into_iter()
                .find_map(|it| argument(it, &received.arguments, &current.arguments))
        })
        .or_else(|| flag(QUEUE_TYPE, queue_type(received), queue_type(current)));
    refuse(difference, || Resource::Queue(current.name.clone()))
}

pub(crate) fn check_exchange(
    received: &ExchangeSpec,
    current: &ExchangeSpec,
) -> Result<(), Refusal> {
    let difference = flag("type", received.kind, current.kind)
        .or_else(|| flag("durable", received.durable, current.durable))
        .or_else(|| flag("auto_delete", received.auto_delete, current.auto_delete))
        .or_else(|| flag("internal", received.internal, current.internal))
        .or_else(|| flag(MATCHER, received.matcher(), current.matcher()));
    refuse(difference, || Resource::Exchange(current.name.clone()))
}

fn refuse(
    difference: Option<Difference>,
    resource: impl FnOnce() -> Resource,
) -> Result<(), Refusal> {
    difference.map_or(Ok(()), |(name, received, current)| {
        Err(Refusal::Inequivalent { resource: resource(), name, received, current })
    })
}

fn flag<T: PartialEq + Display>(name: &'static str, received: T, current: T) -> Option<Difference> {
    (received != current).then(|| (name, format!("'{received}'"), format!("'{current}'")))
}

fn argument(name: &'static str, received: &Table, current: &Table) -> Option<Difference> {
    let describe = |value: Option<&Value>| match value {
        Some(value) => format!("the value '{}' of type '{}'", show(value), value.type_name()),
        None => "none".to_owned(),
    };
    match (received.get(name), current.get(name)) {
        (None, None) => None,
        (Some(received), Some(current)) => {
            let is_same_integer =
                received.as_integer().is_some_and(|it| current.as_integer() == Some(it));
            let quote = |value| format!("'{}'", show(value));
            (received != current && !is_same_integer)
                .then(|| (name, quote(received), quote(current)))
        }
        (received, current) => Some((name, describe(received), describe(current))),
    }
}

fn show(value: &Value) -> String {
    let text = value.as_bytes().map(|bytes| String::from_utf8_lossy(bytes).into_owned());
    text.or_else(|| value.as_integer().map(|it| it.to_string()))
        .unwrap_or_else(|| format!("{value:?}"))
}
