//! The Leveret message broker.
