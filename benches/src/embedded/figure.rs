//! What one run measured.

use std::fmt;

use super::Opening;

/// The result of one subject on one workload.
#[derive(Clone, Copy, Debug)]
pub enum Figure {
    /// Records went through.
    Rate {
        /// How many.
        records: u64,
        /// In how long.
        seconds: f64,
    },
    /// A new directory was opened.
    Opening(Opening),
}

impl Figure {
    pub(super) fn per_second(self) -> Option<f64> {
        let Self::Rate { records, seconds } = self else { return None };
        Some(records as f64 / seconds)
    }

    pub(super) fn opening(self) -> Option<Opening> {
        let Self::Opening(opening) = self else { return None };
        Some(opening)
    }
}

impl fmt::Display for Figure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rate { records, seconds } => {
                let per_second = self.per_second().unwrap_or_default();
                write!(formatter, "{per_second:>9.0} records/s   ({records} in {seconds:.2} s)")
            }
            Self::Opening(opening) => opening.fmt(formatter),
        }
    }
}
