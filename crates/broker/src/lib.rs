//! A durable, log-structured message queue.

pub mod fields;
#[expect(unused_imports, reason = "the exchanges do not route yet")]
#[cfg_attr(not(test), expect(dead_code, reason = "the exchanges do not route yet"))]
pub(crate) mod routing;
#[cfg(test)]
mod testing;
