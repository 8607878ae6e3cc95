//! The cost of opening a new directory. A fresh process measures it, since this one's allocator
//! holds memory from earlier runs that would hide the rise.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;
use std::{env, fmt, fs};

use anyhow::{Context, Result, bail, ensure};

use super::{Name, Plan, Workload, disk};
use crate::median::median;

const MEBIBYTE: f64 = (1 << 20) as f64;

/// What it took to be ready for the first record.
#[derive(Clone, Copy, Debug)]
pub struct Opening {
    milliseconds: f64,
    disk_mebibytes: f64,
    resident_mebibytes: f64,
}

impl Opening {
    /// Runs this program again, with `--open`.
    pub(super) fn measure(name: Name, directory: &Path) -> Result<Self> {
        let mut child = Command::new(env::current_exe()?);
        child.args(["--open", &name.to_string(), "--dir"]).arg(directory);
        let output = child.stderr(Stdio::inherit()).output()?;
        ensure!(output.status.success(), "the measuring process ended with {}", output.status);
        let line = String::from_utf8(output.stdout)?;
        let numbers: Vec<_> = line.split_whitespace().map(str::parse).collect::<Result<_, _>>()?;
        let [milliseconds, disk_mebibytes, resident_mebibytes] = numbers[..] else {
            bail!("the measuring process printed {line:?}");
        };
        Ok(Self { milliseconds, disk_mebibytes, resident_mebibytes })
    }

    /// What `--open` does: opens `directory` and prints the cost.
    pub fn report_to_parent(name: Name, directory: &Path) -> Result<()> {
        let (resident_before, start) = (resident_bytes()?, Instant::now());
        let _subject = name.open(directory, Plan { workload: Workload::Open, record_bytes: 0 })?;
        let milliseconds = start.elapsed().as_secs_f64() * 1e3;
        let resident = (resident_bytes()? - resident_before) / MEBIBYTE;
        let disk = disk::allocated_bytes(directory)? as f64 / MEBIBYTE;
        println!("{milliseconds} {disk} {resident}");
        Ok(())
    }

    /// The median of each figure on its own, or `None` if there are no runs.
    pub(super) fn median(runs: impl Iterator<Item = Self> + Clone) -> Option<Self> {
        let median = |figure: fn(Self) -> f64| median(runs.clone().map(figure));
        Some(Self {
            milliseconds: median(|run| run.milliseconds)?,
            disk_mebibytes: median(|run| run.disk_mebibytes)?,
            resident_mebibytes: median(|run| run.resident_mebibytes)?,
        })
    }
}

impl fmt::Display for Opening {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            formatter,
            "{:>9.2} ms {:>7.2} MiB on disk {:>+7.2} MiB resident",
            self.milliseconds, self.disk_mebibytes, self.resident_mebibytes
        )
    }
}

/// From a walk of the page tables, since the counters in `statm` lag.
fn resident_bytes() -> Result<f64> {
    let rollup = fs::read_to_string("/proc/self/smaps_rollup")?;
    let mut words = rollup.split_whitespace().skip_while(|&word| word != "Rss:");
    Ok(words.nth(1).context("the kernel reports no resident size")?.parse::<f64>()? * 1024.0)
}
