//! A durable, log-structured message queue.

#[cfg_attr(not(test), expect(dead_code, reason = "the queues do not dead-letter yet"))]
pub(crate) mod death;
pub mod fields;
#[expect(unused_imports, reason = "the exchanges do not route yet")]
#[cfg_attr(not(test), expect(dead_code, reason = "the exchanges do not route yet"))]
pub(crate) mod routing;
#[cfg(test)]
mod testing;
