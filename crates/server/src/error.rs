//! What can go wrong in the server.

use std::io;

/// Why a broker did not start, or stopped.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An address is malformed, in use, or not this machine's.
    #[error("cannot listen for {protocol} on {address:?}: {cause}")]
    Listen {
        /// Which listener.
        protocol: &'static str,
        /// The address as it was given.
        address: String,
        /// What the operating system said.
        cause: io::Error,
    },
    /// The threads for an embedded listener could not be started.
    #[error("cannot start the listener's threads: {0}")]
    Threads(io::Error),
    /// The data directory could not be opened, or failed.
    #[error(transparent)]
    Engine(#[from] leveret::Error),
}
