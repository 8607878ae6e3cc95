//! One life of the broker, from an open to a crash, beside its model.

use std::collections::BTreeSet;
use std::task::Waker;

use fastrand::Rng;
use leveret::engine::{ClientId, Core, Delivery, Engine, Fetched, Position, SessionId};
use leveret::fields::Properties;
use leveret::{Clock, Error, MessageView, Timestamp};
use leveret_log::disk::SimulatedDisk;

use super::model::{Model, body};
use crate::faults::crash;

/// What outlives a crash.
pub struct World {
    pub random: Rng,
    pub disk: SimulatedDisk,
    pub clock: Clock,
    /// The model at each commit, from the last that is known to be synced.
    pub history: Vec<(Position, Model)>,
    pub last_id: u64,
    /// Each queue and message that must carry the redelivered flag, and each that may.
    pub delivered: BTreeSet<(&'static str, u64)>,
    pub crashed_below_id: u64,
}

pub struct Life<'a> {
    pub world: &'a mut World,
    pub engine: Engine,
    pub client: ClientId,
    pub session: SessionId,
    pub model: Model,
}

impl World {
    pub fn new(seed: u64) -> Self {
        Self {
            random: Rng::with_seed(seed),
            disk: SimulatedDisk::new(seed),
            clock: Clock::manual_at(Timestamp(1_000_000_000)),
            history: vec![Default::default()],
            last_id: 0,
            delivered: BTreeSet::new(),
            crashed_below_id: 0,
        }
    }

    pub fn live_and_crash(mut self) -> Self {
        let is_clean = self.recover().is_ok_and(|mut life| {
            let is_clean = life.work().is_ok();
            life.world.disk.halt();
            is_clean
        });
        if !is_clean {
            self.crashed_below_id = self.last_id + 1;
        }
        crash(&self.disk, &mut self.random);
        self
    }
}

impl<'a> Life<'a> {
    pub fn new(world: &'a mut World, engine: Engine) -> Result<Self, Error> {
        let ((client, session), _) = engine.run(|core| {
            let client = core.connect(Waker::noop().clone());
            (client, core.open_session(client))
        })?;
        Ok(Self { world, engine, client, session, model: Model::default() })
    }

    pub fn run<T>(&self, commands: impl FnOnce(&mut Core) -> T) -> Result<T, Error> {
        Ok(self.engine.run(commands)?.0)
    }

    /// Notes that the model describes the broker as of its latest commit.
    pub fn record(&mut self) -> Result<(), Error> {
        self.model.expire(self.world.clock.now());
        let (_, commit) = self.engine.run(|_| ())?;
        self.world.history.push((commit.all, self.model.clone()));
        self.forget_unsynced_past();
        Ok(())
    }

    pub fn forget_unsynced_past(&mut self) {
        let durable = self.engine.log().durable();
        let synced = self.world.history.iter().rposition(|(end, _)| *end <= durable);
        self.world.history.drain(..synced.unwrap_or(0));
    }

    pub fn finish_chores(&mut self) -> Result<(), Error> {
        while self.engine.run_chores()? {}
        self.model.bury(|_, _| true);
        self.record()
    }

    pub fn get(&mut self, queue: &str) -> Result<Option<Delivery>, Error> {
        loop {
            match self.run(|core| core.get(self.session, queue, false))?.unwrap() {
                Fetched::Message(delivery, _) => return Ok(Some(delivery)),
                Fetched::Empty => return Ok(None),
                Fetched::Pending => drop(self.engine.run_chores()?),
            }
        }
    }

    /// The id of a delivered message, after checking its bytes, and whether it has died.
    pub fn read(&self, delivery: &Delivery) -> Result<(u64, bool), Error> {
        let record = self.engine.read(&mut self.engine.log().reader(), delivery.record)?.unwrap();
        let message = MessageView::from_record(&record).unwrap();
        let id = u64::from_le_bytes(*message.body.first_chunk().unwrap());
        assert_eq!(message.body, body(id));
        let headers = Properties::parse(message.properties).unwrap().headers.unwrap_or_default();
        Ok((id, headers.get("x-death").is_some()))
    }

    /// Checks the redelivered flag of a message that has just been delivered.
    pub fn check_flag(&mut self, queue: &'static str, id: u64, delivery: &Delivery) {
        let was_delivered = !self.world.delivered.insert((queue, id));
        let may_have_been = was_delivered || id < self.world.crashed_below_id;
        assert!(
            delivery.redelivered >= was_delivered && delivery.redelivered <= may_have_been,
            "{queue} {id}"
        );
    }
}
