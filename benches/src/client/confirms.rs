//! Which publishes the broker has answered: singly, cumulatively or out of order.

use std::collections::VecDeque;

use super::ClientError;
use super::event::Confirm;

/// The message with sequence number `n` has the confirm tag `n + 1`.
#[derive(Default)]
pub struct Confirms {
    /// Every sequence number below this is answered.
    floor: u64,
    /// Whether each message sent from the floor on is answered.
    window: VecDeque<bool>,
    in_flight: usize,
}

impl Confirms {
    pub fn sent(&self) -> u64 {
        self.floor + self.window.len() as u64
    }

    pub fn in_flight(&self) -> usize {
        self.in_flight
    }

    pub fn record_sent(&mut self, count: usize) {
        self.window.resize(self.window.len() + count, false);
        self.in_flight += count;
    }

    /// Records an answer. A nack is an error.
    pub fn settle(&mut self, confirm: Confirm) -> Result<(), ClientError> {
        let Confirm { tag, multiple, accepted } = confirm;
        if !accepted {
            return Err(ClientError::Nacked(tag));
        }
        let end = tag.saturating_sub(self.floor) as usize;
        let is_repeat = || end == 0 || self.window[end - 1];
        if end > self.window.len() || (!multiple && is_repeat()) {
            return Err(ClientError::StrayConfirm(tag));
        }
        let start = if multiple { 0 } else { end - 1 };
        for answered in self.window.range_mut(start..end) {
            self.in_flight -= usize::from(!std::mem::replace(answered, true));
        }
        let answered = self.window.iter().take_while(|&&answered| answered).count();
        self.window.drain(..answered);
        self.floor += answered as u64;
        Ok(())
    }

    /// For each message sent, whether the broker took responsibility for it.
    pub fn confirmed(&self) -> Vec<bool> {
        let mut confirmed = vec![true; self.floor as usize];
        confirmed.extend(&self.window);
        confirmed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after_sending(count: usize) -> Confirms {
        let mut confirms = Confirms::default();
        confirms.record_sent(count);
        confirms
    }

    fn ack(tag: u64, multiple: bool) -> Confirm {
        Confirm { tag, multiple, accepted: true }
    }

    #[test]
    fn single_and_cumulative_confirms_mix_in_any_order() {
        let mut confirms = after_sending(5);
        confirms.settle(ack(5, false)).unwrap();
        confirms.settle(ack(2, false)).unwrap();
        assert_eq!(confirms.confirmed(), [false, true, false, false, true]);
        confirms.settle(ack(3, true)).unwrap();
        assert_eq!(confirms.in_flight(), 1);
        confirms.settle(ack(4, false)).unwrap();
        assert_eq!((confirms.in_flight(), confirms.sent()), (0, 5));
    }

    #[test]
    fn a_confirm_for_nothing_in_flight_is_an_error() {
        let mut confirms = after_sending(3);
        confirms.settle(ack(1, false)).unwrap();
        confirms.settle(ack(3, false)).unwrap();
        for stray in [ack(0, false), ack(1, false), ack(3, false), ack(4, false), ack(4, true)] {
            assert!(matches!(confirms.settle(stray), Err(ClientError::StrayConfirm(_))));
        }
    }

    #[test]
    fn a_nack_is_an_error_and_confirms_nothing() {
        let mut confirms = after_sending(4);
        confirms.settle(ack(2, false)).unwrap();
        let nack = Confirm { tag: 3, multiple: true, accepted: false };
        assert!(matches!(confirms.settle(nack), Err(ClientError::Nacked(3))));
        assert_eq!(confirms.confirmed(), [false, true, false, false]);
    }
}
