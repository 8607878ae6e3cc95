//! A durable, log-structured message queue.
