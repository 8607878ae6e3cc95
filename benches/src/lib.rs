//! Benchmarks and trials for Leveret.
