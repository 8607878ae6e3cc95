//! Measures AMQP 0-9-1 brokers side by side.

use anyhow::Context;
use clap::{Parser, value_parser};
use leveret_benches::Interrupt;
use leveret_benches::load::{self, Summary, Target, Workload};

/// Measures AMQP 0-9-1 brokers side by side, checking the count, order and content of every
/// delivery. A rate counts messages that were both confirmed and consumed, once for each queue.
#[derive(Parser)]
#[command(name = "amqp", bin_name = "cargo bench -p leveret-benches --bench amqp --")]
struct Options {
    /// A broker, with any of `,queue-type=TYPE` `,pid=N` `,user=NAME` `,password=TEXT` after it.
    /// Repeat to compare the first with the best of the rest
    #[arg(long = "target", value_name = "NAME=ADDR", default_value = "leveret=127.0.0.1:5672")]
    targets: Vec<Target>,

    /// Runs for each target, taken in turn so that all meet the same noise
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = value_parser!(u16).range(1..))]
    rounds: u16,

    #[command(flatten)]
    workload: Workload,

    /// Passed by `cargo bench`
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> anyhow::Result<()> {
    let Options { targets, rounds, workload, .. } = Options::parse();
    let interrupt = Interrupt::install()?;
    let mut results: Vec<_> = targets.iter().map(|target| (&*target.name, Vec::new())).collect();
    for round in 1..=rounds {
        for (target, (name, runs)) in targets.iter().zip(&mut results) {
            let figures = load::run(&workload, target, &interrupt)
                .with_context(|| format!("{name} failed in round {round}"))?;
            println!("round {round:<3} {name:<12} {figures}");
            runs.push(figures);
        }
    }
    print!("\n{}", Summary::new(results));
    Ok(())
}
