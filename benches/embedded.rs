//! Measures the embedded library beside other logs and queues, at equal durability.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use clap::builder::RangedU64ValueParser;
use clap::{Parser, ValueEnum, value_parser};
use leveret_benches::embedded::{Bench, Name, Opening, Plan, Report, Workload};
use leveret_benches::{Interrupt, parse_seconds, workspace_path};

/// Measures the embedded library beside other logs and queues and a raw write-and-sync loop. Every
/// write waits for its sync, and every directory is reopened and checked afterwards.
#[derive(Parser)]
#[command(name = "embedded")]
#[command(bin_name = "cargo bench -p leveret-benches --features peers --bench embedded --")]
struct Options {
    /// Runs for each subject, taken in turn so that all meet the same noise
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = value_parser!(u16).range(1..))]
    rounds: u16,

    /// How long a run lasts, unless it reaches its bound on disk space first
    #[arg(long, value_name = "SECONDS", default_value = "1", value_parser = parse_seconds)]
    duration: Duration,

    /// Record size
    #[arg(long, value_name = "BYTES", default_value_t = 256)]
    #[arg(value_parser = RangedU64ValueParser::<usize>::from(Plan::RECORD_BYTES))]
    size: usize,

    /// Where to make the temporary directory; a relative path is taken from the workspace's root
    #[arg(long = "dir", value_name = "DIR", default_value = env!("CARGO_TARGET_TMPDIR"))]
    directory: PathBuf,

    /// Run only these workloads
    #[arg(long = "only", value_name = "WORKLOAD", num_args = 1..)]
    workloads: Vec<Workload>,

    /// Run only these subjects
    #[arg(long = "subject", value_name = "NAME", num_args = 1..)]
    subjects: Vec<Name>,

    /// Passed to the fresh process that measures one opening
    #[arg(long, hide = true)]
    open: Option<Name>,

    /// Passed by `cargo bench`
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> anyhow::Result<()> {
    let options = Options::parse();
    if let Some(name) = options.open {
        return Opening::report_to_parent(name, &options.directory);
    }
    let (workloads, subjects) = (chosen(&options.workloads), chosen(&options.subjects));
    let parent = workspace_path(&options.directory);
    let bench = Bench::new(&parent, options.duration, Interrupt::install()?)?;
    let mut report = Report::new(&workloads, &subjects);
    for round in 1..=options.rounds {
        for &workload in &workloads {
            // Whoever runs first pays for fresh page-cache memory, so that place moves on.
            let mut order: Vec<_> = subjects.iter().filter(|name| name.can_run(workload)).collect();
            let first = usize::from(round) % order.len().max(1);
            order.rotate_left(first);
            for &name in order {
                let figure = bench
                    .run(name, Plan { workload, record_bytes: options.size })
                    .with_context(|| format!("{name} failed {workload} in round {round}"))?;
                println!("round {round:<3} {workload:<11} {name:<12} {figure}");
                report.add(workload, name, figure);
            }
        }
    }
    print!("{report}");
    Ok(())
}

/// What was named, once each and in the table's order, or everything if nothing was.
fn chosen<T: ValueEnum + PartialEq>(named: &[T]) -> Vec<T> {
    let all = T::value_variants().iter();
    all.filter(|value| named.is_empty() || named.contains(value)).cloned().collect()
}
