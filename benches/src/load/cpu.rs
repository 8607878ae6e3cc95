//! A process's CPU time, from `/proc`.

use std::time::Duration;
use std::{fs, io};

use super::LoadError;

/// Counts the user and system time of all a process's threads, to a clock tick.
pub struct CpuMeter {
    pid: u32,
    at_start: Duration,
}

impl CpuMeter {
    pub fn start(pid: u32) -> Result<Self, LoadError> {
        Ok(Self { pid, at_start: cpu_time(pid)? })
    }

    pub fn used(&self) -> Result<Duration, LoadError> {
        Ok(cpu_time(self.pid)?.saturating_sub(self.at_start))
    }
}

fn cpu_time(pid: u32) -> Result<Duration, LoadError> {
    let ticks = fs::read_to_string(format!("/proc/{pid}/stat"))
        .and_then(|status| parse_ticks(&status).ok_or(io::ErrorKind::InvalidData.into()))
        .map_err(|error| LoadError::CpuTime(pid, error))?;
    Ok(Duration::from_secs(ticks) / rustix::param::clock_ticks_per_second() as u32)
}

/// Adds `utime` and `stime`, counting fields from the end of the name, which may hold anything.
fn parse_ticks(status: &str) -> Option<u64> {
    let mut fields = status.rsplit_once(')')?.1.split_whitespace().skip(11);
    let mut next = || fields.next()?.parse::<u64>().ok();
    Some(next()? + next()?)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_name_with_spaces_and_brackets_shifts_no_field() {
        let status = "42 (a) b) S 1 42 42 0 -1 4194560 100 0 5 0 700 30 9 9 20 0 4";
        assert_eq!(super::parse_ticks(status), Some(730));
    }
}
