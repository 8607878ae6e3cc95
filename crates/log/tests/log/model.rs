//! Random appends, syncs, retirements and crashes, against a list of records.

use leveret_log::disk::{Fault, SimulatedDisk};
use leveret_log::{Error, Location, Log, Position, Protection};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::support::{open_simulated, payload, scan_all};

const SEGMENT_BYTES: u32 = 24 << 10;

#[derive(Clone, Debug)]
enum Action {
    Append(usize, Protection),
    AppendBatch(Vec<usize>),
    Sync,
    RetireOldest,
    Arm(u64, Fault),
    Close,
    Kill,
    CutPower,
}

fn action() -> impl Strategy<Value = Action> {
    let length = || prop_oneof![8 => 0..300_usize, 2 => 0..6000_usize, 1 => 20_000..40_000_usize];
    let protection = prop_oneof![Just(Protection::Plain), Just(Protection::Mirrored)];
    let fault = prop_oneof![Just(Fault::Error), Just(Fault::Halt)];
    prop_oneof![
        12 => (length(), protection).prop_map(|(length, it)| Action::Append(length, it)),
        3 => prop::collection::vec(length(), 0..5).prop_map(Action::AppendBatch),
        8 => Just(Action::Sync),
        2 => Just(Action::RetireOldest),
        4 => (0..12_u64, fault).prop_map(|(calls, fault)| Action::Arm(calls, fault)),
        1 => Just(Action::Close),
        1 => Just(Action::Kill),
        2 => Just(Action::CutPower),
    ]
}

#[derive(Default)]
struct Model {
    records: Vec<(Location, Vec<u8>)>,
    /// Records that end by here must survive, and those before `retired` may be gone.
    durable: Position,
    retired: Position,
    appended: usize,
}

impl Model {
    fn fresh(&mut self, length: usize) -> Vec<u8> {
        self.appended += 1;
        payload(self.appended, length)
    }

    fn run(&mut self, log: &Log, disk: &SimulatedDisk, action: &Action) -> Result<(), Error> {
        match action {
            Action::Append(length, protection) => {
                let bytes = self.fresh(*length);
                let (front, back) = bytes.split_at(length / 2);
                self.records.push((log.append_parts(*protection, &[front, back])?, bytes));
            }
            Action::AppendBatch(lengths) => {
                let batch: Vec<_> = lengths.iter().map(|length| self.fresh(*length)).collect();
                self.records.extend(log.append_batch(&batch)?.into_iter().zip(batch));
            }
            Action::Sync => log.sync()?,
            Action::RetireOldest => {
                if let [oldest, next, ..] = log.segments()[..] {
                    self.retired = Position(u64::from(next.0) << 32);
                    log.checkpoint(b"root", &[oldest])?;
                    self.records.retain(|(location, _)| location.position.segment() != oldest);
                    self.durable = log.tail();
                }
            }
            Action::Arm(calls, fault) => disk.fail_after(*calls, *fault),
            Action::Close => {
                log.close()?;
                self.durable = log.tail();
                return Err(Error::Closed);
            }
            Action::Kill | Action::CutPower => return Err(Error::Closed),
        }
        self.durable = self.durable.max(log.durable());
        let mut reader = log.reader();
        for (location, bytes) in self.records.iter().rev().take(4) {
            assert_eq!(reader.read(*location).unwrap(), bytes);
        }
        Ok(())
    }

    fn check_recovered(&mut self, log: &Log) {
        let (found, damage) = scan_all(log);
        assert_eq!(damage, []);
        let oldest = log.segments().first().copied();
        self.records
            .retain(|(it, _)| it.position >= self.retired || Some(it.position.segment()) >= oldest);
        let must_survive = self.records.iter().filter(|(it, _)| it.end() <= self.durable).count();
        assert!(found.len() >= must_survive, "{} of {must_survive} synced records", found.len());
        assert!(self.records.starts_with(&found), "the log is not a prefix of what was appended");
        // What recovery has shown must never go away again.
        (self.records, self.durable) = (found, log.tail());
    }
}

/// Opens the log again, with crashes during recovery too.
fn restart(disk: &SimulatedDisk, random: &mut fastrand::Rng) -> Log {
    loop {
        if random.bool() {
            disk.fail_after(
                random.u64(..10),
                if random.bool() { Fault::Halt } else { Fault::Error },
            );
        }
        let opened = open_simulated(disk, SEGMENT_BYTES);
        disk.resume();
        match opened {
            Ok((log, recovery)) => {
                assert_eq!(recovery.damage, []);
                return log;
            }
            Err(Error::Io { .. } | Error::Unwritable { .. }) if random.bool() => disk.cut_power(),
            Err(Error::Io { .. } | Error::Unwritable { .. }) => {}
            Err(error) => panic!("{error}"),
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn the_log_holds_a_prefix_with_all_that_was_synced(
        seed: u64,
        actions in prop::collection::vec(action(), 0..120),
    ) {
        let (disk, mut random) = (SimulatedDisk::new(seed), fastrand::Rng::with_seed(seed));
        let mut log = restart(&disk, &mut random);
        let mut model = Model::default();
        for action in actions.iter().chain([&Action::CutPower]) {
            if model.run(&log, &disk, action).is_ok() {
                continue;
            }
            disk.halt();
            drop(log);
            match action {
                Action::Kill => disk.resume(),
                Action::CutPower => disk.cut_power(),
                _ if random.bool() => disk.resume(),
                _ => disk.cut_power(),
            }
            log = restart(&disk, &mut random);
            model.check_recovered(&log);
        }
    }
}
