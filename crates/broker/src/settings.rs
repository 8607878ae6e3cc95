//! What a queue's arguments mean.

use std::sync::Arc;
use std::time::Duration;

use crate::definition::{QueueSpec, Resource};
use crate::error::Refusal;
use crate::fields::{SHORT_STRING_BYTES_MAX, Value};

pub(crate) const MESSAGE_TTL: &str = "x-message-ttl";
pub(crate) const DEAD_LETTER_EXCHANGE: &str = "x-dead-letter-exchange";
pub(crate) const DEAD_LETTER_ROUTING_KEY: &str = "x-dead-letter-routing-key";
pub(crate) const QUEUE_TYPE: &str = "x-queue-type";
pub(crate) const MAX_PRIORITY: &str = "x-max-priority";
/// One letter for each lane: `f` or `l`.
pub(crate) const LANES: &str = "x-lanes";
pub(crate) const MAX_AGE: &str = "x-max-age";
pub(crate) const MAX_LENGTH_BYTES: &str = "x-max-length-bytes";

const AGE_UNITS: [(&str, u64); 7] = [
    ("ms", 1),
    ("s", 1000),
    ("m", 60_000),
    ("h", 3_600_000),
    ("D", DAY),
    ("M", 30 * DAY),
    ("Y", 365 * DAY),
];
const DAY: u64 = 86_400_000;

/// The order of the messages in one lane of a queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    /// Oldest first.
    Fifo,
    /// Newest first.
    Lifo,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum QueueType {
    Classic,
    /// Treats every message as persistent.
    Quorum,
    /// So does this, and it keeps its messages by age and size, not until they are acked.
    Stream,
}

/// Where a queue's dead letters go.
#[derive(Debug)]
pub(crate) struct DeadLetterRoute {
    /// The queue's own name, for the `x-death` header.
    pub queue: String,
    pub exchange: Vec<u8>,
    pub routing_key: Option<Vec<u8>>,
}

#[derive(Debug)]
pub(crate) struct Settings {
    pub queue_type: QueueType,
    /// A stream's greatest age is this too.
    pub message_ttl: Option<Duration>,
    pub dead_letters: Option<Arc<DeadLetterRoute>>,
    /// The first lane that has a message is served.
    pub lanes: Vec<Lane>,
    /// If so, the last lane is for priority 0. If not, a user's function picks among several.
    pub is_by_priority: bool,
    pub retained_bytes: Option<u64>,
}

impl Settings {
    pub fn of(spec: &QueueSpec) -> Result<Self, Refusal> {
        let arguments = Arguments(spec);
        let queue_type = arguments.queue_type()?;
        let mut settings = Self {
            queue_type,
            message_ttl: arguments.count(MESSAGE_TTL)?.map(Duration::from_millis),
            dead_letters: arguments.dead_letters()?,
            lanes: arguments.lanes()?,
            is_by_priority: spec.arguments.get(MAX_PRIORITY).is_some(),
            retained_bytes: None,
        };
        if queue_type == QueueType::Stream {
            let for_queues = [MESSAGE_TTL, DEAD_LETTER_EXCHANGE, MAX_PRIORITY, LANES];
            if let Some(name) =
                for_queues.into_iter().find(|name| spec.arguments.get(name).is_some())
            {
                return Err(arguments.invalid(name, "a stream does not take it"));
            }
            settings.message_ttl = arguments.age()?;
            settings.retained_bytes = arguments.count(MAX_LENGTH_BYTES)?;
        }
        let flags = [
            (spec.auto_delete, "auto-delete"),
            (spec.exclusive, "exclusive-owner"),
            (!spec.durable, "non-durable"),
        ];
        match flags.into_iter().find(|(is_set, _)| *is_set && queue_type != QueueType::Classic) {
            Some((_, flag)) => {
                Err(Refusal::InvalidProperty(Resource::Queue(spec.name.clone()), flag))
            }
            None => Ok(settings),
        }
    }
}

struct Arguments<'a>(&'a QueueSpec);

impl Arguments<'_> {
    fn invalid(&self, name: &'static str, problem: impl Into<String>) -> Refusal {
        let resource = Resource::Queue(self.0.name.clone());
        Refusal::InvalidArgument { resource, name, problem: problem.into() }
    }

    fn count(&self, name: &'static str) -> Result<Option<u64>, Refusal> {
        let Some(value) = self.0.arguments.get(name) else { return Ok(None) };
        let not_integer =
            || self.invalid(name, format!("\"expected integer, got {}\"", value.type_name()));
        let number = value.as_integer().ok_or_else(not_integer)?;
        number
            .try_into()
            .map(Some)
            .map_err(|_| self.invalid(name, format!("{{value_negative,{number}}}")))
    }

    fn text(&self, name: &'static str) -> Result<Option<&[u8]>, Refusal> {
        match self.0.arguments.get(name) {
            None => Ok(None),
            Some(Value::String(text)) if text.len() <= SHORT_STRING_BYTES_MAX => Ok(Some(text)),
            Some(Value::String(_)) => Err(self.invalid(name, "longer than 255 bytes")),
            Some(other) => {
                Err(self.invalid(name, format!("{{unacceptable_type,{}}}", other.type_name())))
            }
        }
    }

    fn queue_type(&self) -> Result<QueueType, Refusal> {
        match self.text(QUEUE_TYPE)? {
            None | Some(b"classic") => Ok(QueueType::Classic),
            Some(b"quorum") => Ok(QueueType::Quorum),
            Some(b"stream") => Ok(QueueType::Stream),
            Some(other) => {
                let name = String::from_utf8_lossy(other);
                Err(self.invalid(QUEUE_TYPE, format!("\"unsupported queue type '{name}'\"")))
            }
        }
    }

    fn dead_letters(&self) -> Result<Option<Arc<DeadLetterRoute>>, Refusal> {
        let routing_key = self.text(DEAD_LETTER_ROUTING_KEY)?.map(<[u8]>::to_vec);
        match self.text(DEAD_LETTER_EXCHANGE)?.map(<[u8]>::to_vec) {
            Some(exchange) => Ok(Some(
                DeadLetterRoute { queue: self.0.name.clone(), exchange, routing_key }.into(),
            )),
            None if routing_key.is_none() => Ok(None),
            None => Err(self.invalid(DEAD_LETTER_ROUTING_KEY, "routing_key_but_no_dlx_defined")),
        }
    }

    fn lanes(&self) -> Result<Vec<Lane>, Refusal> {
        let lane = |letter: &u8| match letter {
            b'f' => Some(Lane::Fifo),
            b'l' => Some(Lane::Lifo),
            _ => None,
        };
        match (self.count(MAX_PRIORITY)?, self.text(LANES)?) {
            (None, None) => Ok(vec![Lane::Fifo]),
            (Some(highest @ ..256), None) => Ok(vec![Lane::Fifo; highest as usize + 1]),
            (Some(highest), None) => {
                Err(self.invalid(MAX_PRIORITY, format!("{{max_value_exceeded,{highest}}}")))
            }
            (None, Some(letters)) => (letters.iter().map(lane).collect::<Option<Vec<_>>>())
                .filter(|lanes| !lanes.is_empty())
                .ok_or_else(|| self.invalid(LANES, "expected 1 to 255 lanes, each 'f' or 'l'")),
            (Some(_), Some(_)) => Err(self.invalid(LANES, "it excludes 'x-max-priority'")),
        }
    }

    fn age(&self) -> Result<Option<Duration>, Refusal> {
        let Some(text) = self.text(MAX_AGE)?.map(String::from_utf8_lossy) else { return Ok(None) };
        let age = AGE_UNITS.into_iter().find_map(|(unit, milliseconds)| {
            let count: u64 = text.strip_suffix(unit)?.parse().ok()?;
            Some(Duration::from_millis(count.saturating_mul(milliseconds)))
        });
        age.map(Some).ok_or_else(|| {
            self.invalid(MAX_AGE, "expected a count and one of Y, M, D, h, m, s, ms")
        })
    }
}
