//! One file of the simulated disk: what a program sees, and what the medium holds.

use fastrand::Rng;

const SECTOR_BYTES: usize = 512;

#[derive(Debug)]
enum Change {
    /// New bytes, all in one sector.
    Write(usize, Vec<u8>),
    Length(usize),
}

impl Change {
    fn apply(&self, contents: &mut Vec<u8>) {
        match self {
            Self::Length(length) => contents.resize(*length, 0),
            Self::Write(offset, bytes) => {
                contents.resize(contents.len().max(offset + bytes.len()), 0);
                contents[*offset..][..bytes.len()].copy_from_slice(bytes);
            }
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Contents {
    pub cached: Vec<u8>,
    pub durable: Vec<u8>,
    unsynced: Vec<Change>,
}

impl Contents {
    pub fn write(&mut self, mut offset: usize, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let (piece, rest) =
                bytes.split_at(bytes.len().min(SECTOR_BYTES - offset % SECTOR_BYTES));
            self.change(Change::Write(offset, piece.to_vec()));
            (offset, bytes) = (offset + piece.len(), rest);
        }
    }

    pub fn set_length(&mut self, length: usize) {
        self.change(Change::Length(length));
    }

    fn change(&mut self, change: Change) {
        change.apply(&mut self.cached);
        self.unsynced.push(change);
    }

    pub fn sync(&mut self) {
        self.unsynced.drain(..).for_each(|change| change.apply(&mut self.durable));
    }

    /// Keeps, drops or tears each unsynced sector on its own, so that they land in any order. The
    /// cache still shows them all, as it does after a failed sync.
    pub fn sync_partly(&mut self, random: &mut Rng) {
        let keep_percent = [0, 50, 90, 100][random.usize(..4)];
        for mut change in self.unsynced.drain(..) {
            if random.u8(..100) >= keep_percent {
                continue;
            }
            if let Change::Write(_, bytes) = &mut change
                && random.u8(..20) == 0
            {
                bytes.truncate(random.usize(..bytes.len()));
            }
            change.apply(&mut self.durable);
        }
    }
}
