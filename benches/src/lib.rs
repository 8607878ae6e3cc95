//! Benchmarks and trials for Leveret.
//!
//! Nothing here links to the broker: the tools speak AMQP over a socket, so they treat Leveret
//! and its peers alike and share no bugs with its codec.

mod client;
pub mod crash;
mod interrupt;
pub mod load;
mod message;
mod threads;

pub use client::ClientError;
pub use interrupt::Interrupt;
pub use message::{ContentError, MessageId};
