//! What can go wrong in the store.

use leveret_log::{Damage, Position};

/// An error from the store.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The log could not be opened, read or written.
    #[error(transparent)]
    Log(#[from] leveret_log::Error),
    /// Both copies of a commit are damaged, so there is no telling what was lost.
    #[error("{0}, and they held both copies of a commit: the queues cannot be rebuilt")]
    LostCommit(Damage),
    /// A record has a good checksum, but is not what the store would have written.
    #[error("the record at position {0} of the log was not written by this store")]
    Malformed(Position),
}
