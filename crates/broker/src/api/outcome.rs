//! Results of calls that may be repeated. Neither case is an error, so start-up code can run again.

/// The result of a create, a bind or a subscribe.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Added {
    /// This call added it.
    New,
    /// It was there already, and nothing changed.
    Already,
}

/// The result of a delete, an unbind, an unsubscribe or a cancel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Removed {
    /// This call removed it.
    Found,
    /// It was not there, and nothing changed.
    NotFound,
}

impl Added {
    pub(super) fn if_new(is_new: bool) -> Self {
        if is_new { Self::New } else { Self::Already }
    }
}

impl Removed {
    pub(super) fn if_found(is_found: bool) -> Self {
        if is_found { Self::Found } else { Self::NotFound }
    }
}
