//! The two ways in which a command goes wrong: it is refused, or the engine has stopped.

use std::io;
use std::sync::Arc;

use crate::definition::Resource;
use crate::fields::DecodeError;
use crate::routing::BindingError;

/// The engine cannot start or go on.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The data directory could not be opened, read or written.
    #[error(transparent)]
    Storage(#[from] leveret_store::Error),
    /// A stored declaration has a good checksum, but is not what the broker would have written.
    #[error("stored declaration {0} was not written by this broker")]
    MalformedDefinition(u64),
    /// A background thread could not be started.
    #[error("cannot start a thread: {0}")]
    Thread(Arc<io::Error>),
    /// A panic left the state half changed. What was confirmed is safe on the disk.
    #[error("the engine stopped after a panic")]
    Panicked,
    /// The engine was closed.
    #[error("the engine is closed")]
    Closed,
}

impl From<leveret_log::Error> for Error {
    fn from(error: leveret_log::Error) -> Self {
        Self::Storage(error.into())
    }
}

/// A command was refused, and changed nothing. The texts are RabbitMQ's, which clients match on.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Refusal {
    /// There is no such queue or exchange.
    #[error("no {0}")]
    NotFound(Resource),
    /// The queue belongs to another client.
    #[error(
        "cannot obtain exclusive access to locked {0}. It could be originally declared on another \
         connection or the exclusive property value does not match that of the original declaration."
    )]
    Locked(Resource),
    /// An exclusive consumer cannot share its queue.
    #[error("{0} in exclusive use")]
    InExclusiveUse(Resource),
    /// It has consumers or bindings, and was to be deleted only if unused.
    #[error("{0} in use")]
    InUse(Resource),
    /// It has messages, and was to be deleted only if empty.
    #[error("{0} not empty")]
    NotEmpty(Resource),
    /// The default exchange can only be published to.
    #[error("operation not permitted on the default exchange")]
    DefaultExchange,
    /// New exchanges may not start with `amq.`.
    #[error("exchange name '{0}' contains reserved prefix 'amq.*'")]
    ReservedName(String),
    /// The `amq.` exchanges always exist.
    #[error("deletion of system {0} not allowed")]
    SystemExchange(Resource),
    /// Publishers cannot reach an internal exchange.
    #[error("cannot publish to internal {0}")]
    InternalExchange(Resource),
    /// It exists, declared differently.
    #[error(
        "inequivalent arg '{name}' for {resource}: received {received} but current is {current}"
    )]
    Inequivalent {
        /// The queue or exchange.
        resource: Resource,
        /// The flag or argument that differs.
        name: &'static str,
        /// What this declaration says.
        received: String,
        /// What the first one said.
        current: String,
    },
    /// A queue's argument has a value that it cannot have.
    #[error("invalid arg '{name}' for {resource}: {problem}")]
    InvalidArgument {
        /// The queue.
        resource: Resource,
        /// The argument.
        name: &'static str,
        /// What is wrong with it.
        problem: String,
    },
    /// A queue of this type cannot have this flag.
    #[error("invalid property '{1}' for {0}")]
    InvalidProperty(Resource, &'static str),
    /// A binding's arguments make no sense to its exchange.
    #[error(transparent)]
    InvalidBinding(#[from] BindingError),
    /// A message's `expiration` is not a count of milliseconds.
    #[error(
        "invalid expiration '{0}': expected a whole number of milliseconds, from 0 to 2^64 - 1"
    )]
    InvalidExpiration(String),
    /// A message's properties do not parse.
    #[error("malformed message properties: {0}")]
    MalformedProperties(DecodeError),
    /// An exchange's name or a routing key is over 255 bytes.
    #[error("a name or routing key of {0} bytes is longer than 255")]
    NameTooLong(usize),
    /// A message's body is over the limit.
    #[error("message size {bytes} is larger than configured max size {limit}")]
    TooLarge {
        /// The size of the body.
        bytes: u64,
        /// The limit.
        limit: u64,
    },
    /// The session has no unacked delivery with this tag.
    #[error("unknown delivery tag {0}")]
    UnknownDeliveryTag(u64),
    /// The log did not take the write.
    #[error(transparent)]
    Storage(#[from] leveret_store::Error),
}
