//! The listeners of a Leveret broker: AMQP and HTTP, on one engine.

mod amqp;
mod http;
mod server;
mod socket;

pub use server::{Config, Error, Server};
