//! Which queues a message goes to, and the topology that sends it there.

use std::num::NonZeroU16;
use std::str::FromStr;

use crate::client::{ClientError, Connection, QueueType};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Routing {
    /// One queue, through the default exchange.
    Default,
    /// A publisher's messages go to each of this many queues in turn.
    Topic(usize),
    /// Every message goes to all of this many queues.
    Fanout(usize),
}

impl Routing {
    pub fn queues(self) -> usize {
        match self {
            Self::Default => 1,
            Self::Topic(queues) | Self::Fanout(queues) => queues,
        }
    }

    /// How many queues get each message.
    pub fn copies(self) -> u64 {
        self.queues() as u64 / self.stride()
    }

    /// The step between the sequence numbers that one queue gets from a publisher.
    pub fn stride(self) -> u64 {
        if let Self::Topic(queues) = self { queues as u64 } else { 1 }
    }

    /// The first sequence number that a queue gets from a publisher.
    pub fn first_sequence(self, queue: usize) -> u64 {
        queue as u64 % self.stride()
    }
}

impl FromStr for Routing {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let counted = text.split_once(':').and_then(|(kind, queues)| {
            Some((kind, usize::from(queues.parse::<NonZeroU16>().ok()?.get())))
        });
        match counted {
            Some(("topic", queues)) => Ok(Self::Topic(queues)),
            Some(("fanout", queues)) => Ok(Self::Fanout(queues)),
            _ if text == "default" => Ok(Self::Default),
            _ => Err("expected default, topic:QUEUES or fanout:QUEUES, with 1 to 65535 queues"),
        }
    }
}

/// The names that a run uses on the broker. They hold the process id, so runs can share one.
pub struct Topology {
    pub exchange: String,
    pub routing_keys: Vec<String>,
    pub queues: Vec<String>,
    exchange_kind: Option<&'static str>,
}

impl Topology {
    pub fn new(routing: Routing) -> Self {
        let prefix = format!("bench.{}", std::process::id());
        let numbers = 0..routing.queues();
        let queues: Vec<_> = numbers.clone().map(|queue| format!("{prefix}.{queue}")).collect();
        let (exchange_kind, exchange, routing_keys) = match routing {
            Routing::Default => (None, String::new(), queues.clone()),
            Routing::Fanout(_) => (Some("fanout"), prefix, vec![String::new()]),
            Routing::Topic(_) => {
                (Some("topic"), prefix, numbers.map(|queue| topic(queue, "event")).collect())
            }
        };
        Self { exchange, routing_keys, queues, exchange_kind }
    }

    pub fn declare(&self, mut connection: Connection, kind: QueueType) -> Result<(), ClientError> {
        if let Some(exchange_kind) = self.exchange_kind {
            connection.declare_exchange(&self.exchange, exchange_kind)?;
        }
        for (number, queue) in self.queues.iter().enumerate() {
            connection.declare_queue(queue, kind)?;
            if self.exchange_kind.is_some() {
                // A wildcard makes a topic exchange match patterns. A fanout ignores the key.
                connection.bind(queue, &self.exchange, &topic(number, "*"))?;
            }
        }
        connection.close()
    }

    /// Returns how many messages the queues still held.
    pub fn delete(&self, mut connection: Connection) -> Result<u64, ClientError> {
        let leftovers = self.queues.iter().map(|queue| connection.delete_queue(queue));
        let leftovers = leftovers.sum::<Result<_, _>>()?;
        if self.exchange_kind.is_some() {
            connection.delete_exchange(&self.exchange)?;
        }
        connection.close()?;
        Ok(leftovers)
    }
}

/// Padded, because pre-encoded publishes need keys of one length.
fn topic(queue: usize, last_word: &str) -> String {
    format!("bench.{queue:05}.{last_word}")
}
