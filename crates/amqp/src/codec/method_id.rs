//! The two numbers that open a method frame, and the errors that carry them.

use leveret::fields::DecodeError;

/// Which method a frame holds. The default, zero for both, is what a close gives for "none".
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct MethodId {
    /// The class, such as 50 for queue.
    pub class: u16,
    /// The method within the class.
    pub method: u16,
}

/// Why a method frame's payload is not a [`Method`](super::Method).
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum MethodError {
    /// The payload is too short to hold the ids.
    #[error("a method frame is too short to name its method")]
    MissingId,
    /// No method has these ids.
    #[error("unknown method {} of class {}", .0.method, .0.class)]
    Unknown(MethodId),
    /// The method is known, but its arguments do not decode.
    #[error("cannot decode {}: {source}", id.name().unwrap_or("method"))]
    Malformed {
        /// The method.
        id: MethodId,
        /// What is wrong with the arguments.
        source: DecodeError,
    },
}

impl MethodError {
    /// The ids to put in the `connection.close` that answers this.
    pub fn id(&self) -> MethodId {
        match *self {
            Self::MissingId => MethodId::default(),
            Self::Unknown(id) | Self::Malformed { id, .. } => id,
        }
    }
}
