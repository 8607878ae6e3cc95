//! The embedded benchmark: runs each [`Workload`] on Leveret, its peers and the bare disk, in this
//! process and at equal durability.

mod audit;
mod bench;
mod disk;
mod figure;
mod opening;
mod records;
mod report;
mod run;
mod subjects;
mod workload;

use std::fmt;

pub use bench::Bench;
pub use figure::Figure;
pub use opening::Opening;
pub use report::Report;
pub use subjects::Name;
pub use workload::{Plan, Workload};

/// Writes a value as the command line spells it.
fn spell(value: &impl clap::ValueEnum, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
    formatter.pad(value.to_possible_value().ok_or(fmt::Error)?.get_name())
}
