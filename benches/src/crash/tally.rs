//! How much a round put to the test.

use std::fmt;

use super::ledger::{Account, Received};

/// The message counts of one round.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tally {
    /// Handed to a socket.
    pub sent: usize,
    /// Confirmed, before the crash or while it happened.
    pub confirmed: usize,
    /// Acked before the crash.
    pub acked: usize,
    /// Delivered after the restart.
    pub recovered: usize,
}

impl Tally {
    /// The counts at the crash, with nothing recovered yet.
    pub(super) fn new(accounts: &[Account], acked: &[Received]) -> Self {
        let messages = accounts.iter().flat_map(|account| &account.owed);
        let (sent, confirmed) = (messages.clone().count(), messages.filter(|&&owed| owed).count());
        Self { sent, confirmed, acked: acked.len(), recovered: 0 }
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { sent, confirmed, acked, recovered } = self;
        write!(
            formatter,
            "{sent} sent, {confirmed} confirmed, {acked} acked, {recovered} recovered"
        )
    }
}
