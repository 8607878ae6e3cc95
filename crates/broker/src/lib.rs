//! A durable, log-structured message queue: exchanges, queues, expiry and dead letters.
//!
//! [`engine`] is the interface that protocols are built on.

mod clock;
mod death;
mod definition;
pub mod engine;
mod equivalence;
mod error;
pub mod fields;
mod machine;
mod message;
mod routing;
mod settings;
#[cfg(test)]
mod testing;

pub use clock::Clock;
pub use definition::{Binding, ExchangeSpec, QueueSpec, Resource};
pub use error::{Error, Refusal};
pub use leveret_store::{Recovery, Timestamp};
pub use routing::{BindingError, ExchangeKind, UnknownExchangeKind};
