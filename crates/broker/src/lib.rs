//! A durable, log-structured message queue.

pub mod fields;
