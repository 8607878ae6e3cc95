//! The AMQP 0-9-1 codec and connection state machine of Leveret.

pub mod codec;
