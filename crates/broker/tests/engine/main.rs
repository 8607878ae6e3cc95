//! The broker's rules, through the engine, on a manual clock.

#![expect(clippy::unwrap_used, reason = "a test fails by panicking")]

mod dead_letters;
mod expiry;
mod round_robin;
mod routing;
mod support;
mod threads;
mod topology;
