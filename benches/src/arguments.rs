//! Reads the command-line values that several tools take.

use std::path::{Path, PathBuf};
use std::time::Duration;

/// Parses a positive number of seconds, which may have a fraction.
pub fn parse_seconds(text: &str) -> Result<Duration, &'static str> {
    let duration = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.filter(|duration| !duration.is_zero()).ok_or("expected a positive number of seconds")
}

/// Takes a relative path from the workspace's root. Cargo runs a benchmark in its package's
/// directory, not where the command was typed.
pub fn workspace_path(path: &Path) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("").join(path)
}
