//! The listeners of a Leveret broker. A [`Server`] is the whole of `leveret serve`. An
//! [`AmqpListener`] serves a broker that your own program has open.

mod amqp;
mod embedded;
mod error;
mod http;
mod listen;
mod server;
mod socket;

pub use embedded::AmqpListener;
pub use error::Error;
pub use server::{Config, Server};
