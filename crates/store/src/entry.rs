//! Index entries, and their compact encoding in commits, pages and snapshots.

use integer_encoding::VarInt;
use leveret_log::{Location, Position};
use serde::{Deserialize, Serialize};

use crate::timestamp::Timestamp;

/// The number of a queue's index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct QueueId(pub u64);

/// The number of a stored definition. Later definitions have greater numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct DefinitionId(pub u64);

/// One message in one queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Entry {
    /// Its number in the queue, counted from 0.
    pub sequence: u64,
    /// When it is due, or [`Timestamp::NEVER`].
    pub deadline: Timestamp,
    position: Position,
    length: u32,
    /// Set when an earlier entry is due later, so that watching the queue's head is not enough.
    pub(crate) has_timer: bool,
}

impl Entry {
    pub(crate) fn new(sequence: u64, body: Location, deadline: Timestamp, has_timer: bool) -> Self {
        Self { sequence, deadline, position: body.position, length: body.length, has_timer }
    }

    /// Where its body is in the log.
    #[inline]
    pub fn body(&self) -> Location {
        Location { position: self.position, length: self.length }
    }
}

const NEW_SEQUENCE: u8 = 1;
const NEW_POSITION: u8 = 2;
const NEW_LENGTH: u8 = 4;
const NEW_DEADLINE: u8 = 8;
const HAS_TIMER: u8 = 16;

/// Codes each entry as its difference from a guess: the next number, in the next record, with the
/// same length and deadline. A right guess takes one byte.
pub(crate) struct EntryCoder {
    guess: [u64; 4],
}

impl Default for EntryCoder {
    fn default() -> Self {
        Self { guess: [0, 0, 0, Timestamp::NEVER.0] }
    }
}

impl EntryCoder {
    const FLAGS: [u8; 4] = [NEW_SEQUENCE, NEW_POSITION, NEW_LENGTH, NEW_DEADLINE];

    #[inline]
    pub fn encode(&mut self, entry: &Entry, output: &mut Vec<u8>) {
        let fields = [entry.sequence, entry.position.0, entry.length.into(), entry.deadline.0];
        let flags_index = output.len();
        output.push(if entry.has_timer { HAS_TIMER } else { 0 });
        for ((field, guess), flag) in fields.into_iter().zip(self.guess).zip(Self::FLAGS) {
            if field != guess {
                output[flags_index] |= flag;
                put_number(field.wrapping_sub(guess).cast_signed(), output);
            }
        }
        self.follow(entry);
    }

    #[inline]
    pub fn decode(&mut self, input: &mut &[u8]) -> Option<Entry> {
        let flags = *input.split_off_first()?;
        let mut fields = self.guess;
        for (field, flag) in fields.iter_mut().zip(Self::FLAGS) {
            if flags & flag != 0 {
                *field = field.wrapping_add_signed(take_number(input)?);
            }
        }
        let [sequence, position, length, deadline] = fields;
        let body = Location { position: Position(position), length: length.try_into().ok()? };
        let entry = Entry::new(sequence, body, Timestamp(deadline), flags & HAS_TIMER != 0);
        self.follow(&entry);
        Some(entry)
    }

    #[inline]
    fn follow(&mut self, entry: &Entry) {
        let next = entry.sequence.wrapping_add(1);
        self.guess = [next, entry.body().end().0, entry.length.into(), entry.deadline.0];
    }
}

pub(crate) fn encode_entries<'a>(entries: impl IntoIterator<Item = &'a Entry>) -> Vec<u8> {
    let (mut coder, mut output) = (EntryCoder::default(), Vec::new());
    entries.into_iter().for_each(|entry| coder.encode(entry, &mut output));
    output
}

pub(crate) fn decode_entries(mut input: &[u8]) -> Option<Vec<Entry>> {
    let (mut coder, mut entries) = (EntryCoder::default(), Vec::new());
    while !input.is_empty() {
        entries.push(coder.decode(&mut input)?);
    }
    Some(entries)
}

/// LEB128, with zigzag for signed numbers.
#[inline]
pub(crate) fn put_number(number: impl VarInt, output: &mut Vec<u8>) {
    let mut bytes = [0; 10];
    let length = number.encode_var(&mut bytes);
    output.extend_from_slice(&bytes[..length]);
}

#[inline]
pub(crate) fn take_number<T: VarInt>(input: &mut &[u8]) -> Option<T> {
    let (number, length) = T::decode_var(input)?;
    *input = &input[length..];
    Some(number)
}
