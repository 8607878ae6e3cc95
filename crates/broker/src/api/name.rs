//! Names of queues, plain and keyed.
//!
//! A keyed queue's full name is `amq.keyed.LENGTH.NAME.KEY`. The length of its name tells where its
//! key starts, and no plain queue may start with `amq.`, so no two names collide.

use std::fmt;

use crate::definition::RESERVED_PREFIX;
use crate::error::Refusal;
use crate::message::check_length;

const KEYED_PREFIX: &str = "amq.keyed.";

/// A queue's name, or a name and a key. Wherever one is taken, `"jobs"` and `("inbox", "ann")` do.
///
/// ```
/// use leveret::QueueName;
///
/// assert_ne!(QueueName::from(("a.b", "c")), QueueName::from(("a", "b.c")));
/// assert_eq!(QueueName::from(("a.b", "c")).to_string(), "amq.keyed.3.a.b.c");
/// ```
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct QueueName {
    name: String,
    key: Option<String>,
}

impl QueueName {
    /// The name, without the key.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The key, if it is a keyed queue.
    pub fn key(&self) -> Option<&str> {
        self.key.as_deref()
    }

    /// The inverse of `to_string`.
    pub(super) fn parse(full: &str) -> Self {
        let keyed = || {
            let (length, rest) = full.strip_prefix(KEYED_PREFIX)?.split_once('.')?;
            let (name, key) = rest.split_at_checked(length.parse().ok()?)?;
            Some(Self::from((name, key.strip_prefix('.')?)))
        };
        keyed().unwrap_or_else(|| full.into())
    }

    /// Whether a queue may be created under this name.
    pub(super) fn check_new(&self) -> Result<(), Refusal> {
        match self.to_string() {
            full if full.is_empty() => Err(Refusal::EmptyName),
            full if self.key.is_none() && full.starts_with(RESERVED_PREFIX) => {
                Err(Refusal::ReservedName("queue", full))
            }
            full => check_length(&full),
        }
    }
}

/// The full name, which AMQP clients see. It may be 255 bytes long.
impl fmt::Display for QueueName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.key {
            Some(key) => write!(formatter, "{KEYED_PREFIX}{}.{}.{key}", self.name.len(), self.name),
            None => formatter.write_str(&self.name),
        }
    }
}

impl From<String> for QueueName {
    fn from(name: String) -> Self {
        Self { name, key: None }
    }
}

impl From<&str> for QueueName {
    fn from(name: &str) -> Self {
        name.to_owned().into()
    }
}

impl From<&String> for QueueName {
    fn from(name: &String) -> Self {
        name.clone().into()
    }
}

impl From<&Self> for QueueName {
    fn from(name: &Self) -> Self {
        name.clone()
    }
}

impl<N: Into<String>, K: Into<String>> From<(N, K)> for QueueName {
    fn from((name, key): (N, K)) -> Self {
        Self { name: name.into(), key: Some(key.into()) }
    }
}
