//! Opening the broker after a crash, and holding what it has against the model's history.

use std::sync::Arc;

use leveret::engine::{Engine, Options, Outcome, Position};
use leveret::{Error, Timestamp};

use super::model::{KEYS, Observed, QUEUES, dead_letter_queue};
use super::workload::binding;
use super::world::{Life, World};
use crate::faults::{arm_fault, check_is_simulated, pick_sizes};

impl World {
    /// Fails if the recovery itself meets a fault.
    pub fn recover(&mut self) -> Result<Life<'_>, Error> {
        let mut options = Options::default();
        options.clock = self.clock.clone();
        (options.store.page_entries, options.store.log.segment_bytes) =
            pick_sizes(&mut self.random);
        options.store.log.sync_thread = false;
        options.store.log.disk = Arc::new(self.disk.clone());

        // Nothing may expire while the queues are being read.
        let now = self.clock.now();
        self.clock.set(Timestamp(0));
        if self.random.u8(..4) == 0 {
            arm_fault(&self.disk, &mut self.random, 12);
        }
        let opened = Engine::open("/simulated", options);
        self.disk.resume();
        let (engine, recovery) = opened.inspect_err(|error| {
            check_is_simulated(error);
            self.clock.set(now);
        })?;
        assert_eq!(recovery.damage, []);

        let mut life = Life::new(self, engine).unwrap();
        let observed = life.observe().unwrap();
        let explained =
            life.world.history.iter().rev().find_map(|(_, model)| model.restarted_as(&observed));
        life.model =
            explained.unwrap_or_else(|| panic!("{observed:?} is not in {:?}", life.world.history));
        life.world.clock.set(now);
        life.model.expire(now);
        life.world.history = vec![(Position::START, life.model.clone())];
        Ok(life)
    }
}

impl Life<'_> {
    fn observe(&mut self) -> Result<Observed, Error> {
        let (client, session, mut observed) = (self.client, self.session, Observed::default());
        for queue in QUEUES {
            let exists = |name: &str| self.run(|core| core.inspect_queue(client, name).is_ok());
            let (has_queue, dead_queue) =
                (exists(queue)?, dead_letter_queue(queue).filter(|it| exists(it).unwrap()));
            while let Some(delivery) =
                dead_queue.as_ref().map(|it| self.get(it)).transpose()?.flatten()
            {
                let (id, has_died) = self.read(&delivery)?;
                assert!(
                    has_died && observed.dead.entry(queue).or_default().insert(id),
                    "{id} moved twice"
                );
            }
            if !has_queue {
                continue;
            }
            let ids = observed.queues.entry(queue).or_default();
            while let Some(delivery) = self.get(queue)? {
                let (id, _) = self.read(&delivery)?;
                self.check_flag(queue, id, &delivery);
                ids.push(id);
            }
            for key in KEYS {
                let binding = binding(queue, key);
                let is_new = self.run(|core| {
                    core.bind(client, &binding).unwrap() && core.unbind(client, &binding).unwrap()
                })?;
                observed.bindings.extend((!is_new).then_some((queue, key)));
            }
        }
        self.run(|core| core.settle(session, 0, true, Outcome::Requeue).unwrap())?;
        Ok(observed)
    }
}
