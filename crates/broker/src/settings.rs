//! What a queue's arguments mean.

use std::time::Duration;

use crate::definition::{QueueSpec, Resource};
use crate::error::Refusal;
use crate::fields::{SHORT_STRING_BYTES_MAX, Value};

pub(crate) const MESSAGE_TTL: &str = "x-message-ttl";
pub(crate) const DEAD_LETTER_EXCHANGE: &str = "x-dead-letter-exchange";
pub(crate) const DEAD_LETTER_ROUTING_KEY: &str = "x-dead-letter-routing-key";
pub(crate) const QUEUE_TYPE: &str = "x-queue-type";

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
    pub message_ttl: Option<Duration>,
    pub dead_letters: Option<std::sync::Arc<DeadLetterRoute>>,
    /// A quorum queue treats every message as persistent.
    pub is_quorum: bool,
}

impl Settings {
    pub fn of(spec: &QueueSpec) -> Result<Self, Refusal> {
        let arguments = Arguments(spec);
        let message_ttl = arguments.milliseconds(MESSAGE_TTL)?;
        let routing_key = arguments.text(DEAD_LETTER_ROUTING_KEY)?.map(<[u8]>::to_vec);
        let dead_letters = match arguments.text(DEAD_LETTER_EXCHANGE)?.map(<[u8]>::to_vec) {
            Some(exchange) => {
                Some(DeadLetterRoute { queue: spec.name.clone(), exchange, routing_key }.into())
            }
            None if routing_key.is_none() => None,
            None => {
                return Err(
                    arguments.invalid(DEAD_LETTER_ROUTING_KEY, "routing_key_but_no_dlx_defined")
                );
            }
        };
        let is_quorum = match arguments.text(QUEUE_TYPE)? {
            None | Some(b"classic") => false,
            Some(b"quorum") => true,
            Some(other) => {
                let problem =
                    format!("\"unsupported queue type '{}'\"", String::from_utf8_lossy(other));
                return Err(arguments.invalid(QUEUE_TYPE, problem));
            }
        };
        let flags = [
            (spec.auto_delete, "auto-delete"),
            (spec.exclusive, "exclusive-owner"),
            (!spec.durable, "non-durable"),
        ];
        match flags.into_iter().find(|(is_set, _)| *is_set && is_quorum) {
            Some((_, flag)) => {
                Err(Refusal::InvalidProperty(Resource::Queue(spec.name.clone()), flag))
            }
            None => Ok(Self { message_ttl, dead_letters, is_quorum }),
        }
    }
}

struct Arguments<'a>(&'a QueueSpec);

impl Arguments<'_> {
    fn invalid(&self, name: &'static str, problem: impl Into<String>) -> Refusal {
        let resource = Resource::Queue(self.0.name.clone());
        Refusal::InvalidArgument { resource, name, problem: problem.into() }
    }

    fn milliseconds(&self, name: &'static str) -> Result<Option<Duration>, Refusal> {
        let Some(value) = self.0.arguments.get(name) else { return Ok(None) };
        let not_integer =
            || self.invalid(name, format!("\"expected integer, got {}\"", value.type_name()));
        let number = value.as_integer().ok_or_else(not_integer)?;
        let negative = |_| self.invalid(name, format!("{{value_negative,{number}}}"));
        Ok(Some(Duration::from_millis(number.try_into().map_err(negative)?)))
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
}
