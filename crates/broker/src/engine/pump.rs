//! The pump: the thread that loads pages, fires timers and moves dead letters. It reads from the
//! disk without holding the core, and leaves syncs to others, so that timers stay on time.

use std::time::Duration;

use leveret_store::{Load, Timestamp};

use super::shared::Shared;
use crate::clock::Follower;
use crate::error::Error;

/// While a timer is set, the pump looks at the clock this often, in case it has jumped.
const CLOCK_CHECK: Duration = Duration::from_secs(1);
const LOADS_PER_ROUND: usize = 64;

impl Shared {
    /// Waits until a chore is due. Returns `false` when the thread must end.
    pub(super) fn await_chore(&self) -> bool {
        let mut guard = self.guarded.lock();
        loop {
            let (due, now) = (guard.core.next_chore(), self.clock.now());
            if guard.threads_must_end || due <= now {
                guard.pump_wakes_at = Timestamp(0);
                return !guard.threads_must_end;
            }
            guard.pump_wakes_at = due;
            if due == Timestamp::NEVER {
                self.pump_signal.wait(&mut guard);
            } else {
                self.pump_signal.wait_for(&mut guard, now.until(due).min(CLOCK_CHECK));
            }
        }
    }

    /// One bounded round of chores. Returns whether another is due at once.
    pub(super) fn run_chores(&self) -> Result<bool, Error> {
        let _turn = Self::take_turn(&self.chore_turn)?;
        // Pages first, since one of them may hold the earliest deadline.
        for _ in 0..LOADS_PER_ROUND {
            let (Some(load), _) = self.run(|core| core.store.next_load())? else { break };
            self.load(load)?;
        }
        let (dying, _) = self.run(|core| {
            core.run_timers();
            core.dying_records()
        })?;
        self.move_dead_letters(dying)?;
        Ok(self.guarded.lock().core.next_chore() <= self.clock.now())
    }

    pub(super) fn load(&self, load: Load) -> Result<(), Error> {
        let loaded = load.run(&mut self.log.reader());
        // The housekeeper must wake to evict it, even if nothing is written.
        self.guarded.lock().is_changed = true;
        self.try_run(|core| {
            core.store.install(loaded)?.into_iter().for_each(|queue| core.resume(queue));
            Ok(())
        })
    }

    /// Moves the messages that have died by now, or as many as one round takes. Returns whether
    /// there were any.
    pub(super) fn move_dying(&self) -> Result<bool, Error> {
        let _turn = Self::take_turn(&self.chore_turn)?;
        let (dying, _) = self.run(|core| core.dying_records())?;
        let is_any = !dying.is_empty();
        self.move_dead_letters(dying).map(|()| is_any)
    }

    fn move_dead_letters(&self, dying: Vec<leveret_log::Location>) -> Result<(), Error> {
        if dying.is_empty() {
            return Ok(());
        }
        if self.log.is_congested() {
            self.log.sync()?;
        }
        let records = self.read_all(dying.into_iter())?;
        self.try_run(|core| {
            records.iter().try_for_each(|record| core.dead_letter(record.as_deref()))
        })
    }
}

impl Follower for Shared {
    fn catch_up(&self) {
        // A failure shows in the next call that is made.
        while self.run_chores().unwrap_or(false) {}
    }
}
