//! What the broker owes, and the check that it paid.
//!
//! | a message that was     | after the crash                                   |
//! |------------------------|---------------------------------------------------|
//! | confirmed, not acked   | must be there                                     |
//! | sent, not confirmed    | may be there                                      |
//! | acked, in any round    | may be there, since the ack may not have synced   |
//! | never sent             | must not be there                                 |

use std::collections::HashMap;

use crate::message::MessageId;

/// The broker's deliveries contradict what was published.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "the messages explain the fields")]
pub enum LedgerError {
    #[error("queue {queue} delivered {id}, which was never sent to it")]
    NeverSent { queue: usize, id: MessageId },
    #[error("{id} came back with {size} bytes instead of {expected}")]
    Size { id: MessageId, size: usize, expected: usize },
    #[error("queue {queue} delivered {id} after its message {previous}")]
    Order { queue: usize, id: MessageId, previous: u64 },
    #[error("{count} confirmed messages are lost, the first being {first} in queue {queue}")]
    Lost { count: usize, first: MessageId, queue: usize },
}

/// A delivery whose content has been verified.
#[derive(Clone, Copy)]
pub struct Received {
    pub queue: usize,
    pub id: MessageId,
    pub size: usize,
}

/// What one publisher sent in one round.
pub struct Account {
    pub queue: usize,
    pub size: usize,
    /// For each message sent, whether it is confirmed and has not been seen since.
    pub owed: Vec<bool>,
}

/// Every publisher of every round so far, by number.
#[derive(Default)]
pub struct Ledger(Vec<Account>);

impl Ledger {
    /// The number of the next round's first publisher.
    pub fn next_publisher(&self) -> u16 {
        u16::try_from(self.0.len()).expect("the rounds are limited so that the numbers fit")
    }

    /// Checks a round: its publishers in order of number, then the deliveries that were acked
    /// before the crash and those that came after it.
    pub fn settle(
        &mut self,
        accounts: Vec<Account>,
        acked: &[Received],
        recovered: &[Received],
    ) -> Result<(), LedgerError> {
        let first_publisher = self.0.len();
        self.0.extend(accounts);
        self.credit(acked)?;
        self.credit(recovered)?;

        let mut lost =
            self.0.iter().enumerate().skip(first_publisher).flat_map(|(number, account)| {
                let owed = (0..).zip(&account.owed).filter(|&(_, &owed)| owed);
                owed.map(move |(sequence, _)| {
                    (account.queue, MessageId { publisher: number as u16, sequence })
                })
            });
        match lost.next() {
            Some((queue, first)) => {
                Err(LedgerError::Lost { count: 1 + lost.count(), first, queue })
            }
            None => Ok(()),
        }
    }

    /// Marks off the deliveries of one life of the broker, within which none may repeat.
    fn credit(&mut self, deliveries: &[Received]) -> Result<(), LedgerError> {
        let mut latest = HashMap::new();
        for &Received { queue, id, size } in deliveries {
            let account = (self.0.get_mut(usize::from(id.publisher)))
                .filter(|account| account.queue == queue && id.sequence < account.owed.len() as u64)
                .ok_or(LedgerError::NeverSent { queue, id })?;
            if size != account.size {
                return Err(LedgerError::Size { id, size, expected: account.size });
            }
            if let Some(previous) = latest.insert(id.publisher, id.sequence)
                && previous >= id.sequence
            {
                return Err(LedgerError::Order { queue, id, previous });
            }
            account.owed[id.sequence as usize] = false;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn id(sequence: u64) -> MessageId {
        MessageId { publisher: 0, sequence }
    }

    fn received(sequences: &[u64]) -> Vec<Received> {
        sequences.iter().map(|&sequence| Received { queue: 0, id: id(sequence), size: 8 }).collect()
    }

    /// Five messages, of which the third and the last have no confirm.
    fn accounts() -> Vec<Account> {
        vec![Account { queue: 0, size: 8, owed: vec![true, true, false, true, false] }]
    }

    fn settle(acked: &[u64], recovered: &[u64]) -> Result<(), LedgerError> {
        Ledger::default().settle(accounts(), &received(acked), &received(recovered))
    }

    #[test]
    fn acked_and_unconfirmed_messages_may_come_back_or_not() {
        assert_eq!(settle(&[0], &[1, 3]), Ok(()));
        assert!(settle(&[0, 1], &[0, 1, 2, 3, 4]).is_ok());
    }

    #[test]
    fn a_confirmed_message_must_be_acked_or_recovered() {
        let lost = |count, first| Err(LedgerError::Lost { count, first: id(first), queue: 0 });
        assert_eq!(settle(&[], &[]), lost(3, 0));
        assert_eq!(settle(&[0], &[1, 2]), lost(1, 3));
        assert_eq!(settle(&[0, 2], &[3]), lost(1, 1));
    }

    #[test]
    fn a_swap_or_a_repeat_fails() {
        let order = |at, previous| Err(LedgerError::Order { queue: 0, id: id(at), previous });
        assert_eq!(settle(&[], &[0, 3, 1]), order(1, 3));
        assert_eq!(settle(&[], &[0, 1, 1, 3]), order(1, 1));
    }

    #[test]
    fn a_message_that_was_not_sent_like_that_fails() {
        let settle = |delivery| Ledger::default().settle(accounts(), &[], &[delivery]);
        let good = received(&[0])[0];
        let stranger = MessageId { publisher: 1, sequence: 0 };
        for bad in [
            Received { id: id(5), ..good },
            Received { id: stranger, ..good },
            Received { queue: 1, ..good },
        ] {
            assert_eq!(settle(bad), Err(LedgerError::NeverSent { queue: bad.queue, id: bad.id }));
        }
        let size = LedgerError::Size { id: id(0), size: 9, expected: 8 };
        assert_eq!(settle(Received { size: 9, ..good }), Err(size));
    }

    #[test]
    fn a_message_drained_in_an_earlier_round_may_come_back() {
        let mut ledger = Ledger::default();
        ledger.settle(accounts(), &[], &received(&[0, 1, 3])).unwrap();
        assert_eq!(ledger.next_publisher(), 1);
        assert!(ledger.settle(Vec::new(), &[], &received(&[3])).is_ok());
    }
}
