//! The threads behind subscribers: one for each callback, and one that forwards to queues and
//! exchanges. Each is a client of the engine, as a connection is, and holds no lock while it runs a
//! user's function.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Wake;
use std::thread::{self, JoinHandle};

use foldhash::HashMap;
use parking_lot::Mutex;

use super::broker::Broker;
use super::callback::Function;
use super::closing::QueueState;
use super::delivery::Delivery;
use super::queue::Queue;
use super::receive::Claimed;
use super::target::Target;
use super::wait::Signal;
use crate::engine::{ClientId, ConsumerId, Event, Outcome, SessionId};
use crate::error::Error;

const FORWARD_BYTES: usize = 256 << 10;

thread_local! {
    static IS_WORKER: Cell<bool> = const { Cell::new(false) };
}

/// A worker must never wait for a worker, which could be itself or be waiting for it.
pub(super) fn may_wait_for_workers() -> bool {
    !IS_WORKER.get()
}

#[derive(Default)]
pub(super) struct Workers {
    /// Each callback, and its inbox.
    pub callbacks: BTreeMap<String, (Arc<Worker>, Arc<QueueState>)>,
    pub forwarder: Option<Arc<Worker>>,
}

pub(super) struct Worker {
    client: ClientId,
    pub session: SessionId,
    pub routes: Mutex<HashMap<ConsumerId, (Arc<QueueState>, Target)>>,
    pub next_function: Mutex<Option<Function>>,
    signal: Arc<Signal>,
    must_end: AtomicBool,
    thread: Mutex<Option<JoinHandle<()>>>,
}

impl Worker {
    /// Starts the worker of a callback, or the forwarder.
    pub fn start(broker: &Broker, callback: Option<&str>) -> Result<Arc<Self>, Error> {
        let signal = Arc::<Signal>::default();
        let (client, session) = broker.run(|core| {
            let client = core.connect(signal.clone().into());
            Ok((client, core.open_session(client)))
        })?;
        let (routes, next_function, must_end, thread) = Default::default();
        let worker =
            Arc::new(Self { client, session, routes, next_function, signal, must_end, thread });
        // A callback takes one message at a time, so that the others can still be taken back.
        let (name, room_bytes) =
            callback.map_or(("leveret-forward", FORWARD_BYTES), |_| ("leveret-call", 1));
        let (running, broker) = (worker.clone(), broker.for_worker());
        let spawned = thread::Builder::new()
            .name(name.into())
            .spawn(move || running.run(&broker, room_bytes));
        *worker.thread.lock() =
            Some(spawned.map_err(|it| Error::System("start a thread", it.into()))?);
        Ok(worker)
    }

    /// Ends the thread once it is done with its present message.
    pub fn end(&self) {
        self.must_end.store(true, Ordering::Relaxed);
        self.signal.wake_by_ref();
        let thread = self.thread.lock().take().filter(|_| may_wait_for_workers());
        thread.into_iter().for_each(|thread| drop(thread.join()));
    }

    fn run(&self, broker: &Broker, room_bytes: usize) {
        IS_WORKER.set(true);
        let mut function = None;
        while !self.must_end.load(Ordering::Relaxed) {
            let mut events = Vec::new();
            if broker
                .engine()
                .run(|core| core.take_events(self.client, room_bytes, |it| events.push(it)))
                .is_err()
            {
                break;
            }
            if events.is_empty() {
                self.signal.wait(None);
            }
            for event in events {
                if let Err(error) = self.handle(broker, event, &mut function) {
                    tracing::warn!(reason = ?error.to_string(), "a subscriber failed; its message will be retried");
                }
            }
        }
        let routes: Vec<_> = self.routes.lock().values().cloned().collect();
        routes
            .into_iter()
            .for_each(|(state, target)| drop(state.handle(broker).unsubscribe(target)));
        let _unused = self.next_function.lock().take();
        // A broker that is closed holds nothing for us.
        let _ = broker.engine().run(|core| core.disconnect(self.client));
    }

    fn handle(
        &self,
        broker: &Broker,
        event: Event,
        function: &mut Option<Function>,
    ) -> super::CallbackResult {
        let (Event::Delivery(consumer, _) | Event::Cancelled(consumer)) = event;
        let route = self.routes.lock().get(&consumer).cloned();
        let claimed = match event {
            Event::Delivery(_, delivery) => {
                Some(Claimed::new(broker, self.session, vec![delivery]))
            }
            Event::Cancelled(_) => None,
        };
        let Some((state, target)) = route else { return Ok(()) };
        let Some(claimed) = claimed else { return Ok(state.handle(broker).end(false)?) };

        let read = claimed.back_off_if_dropped().read(broker.engine());
        let outcome = read.map_err(Into::into).and_then(|batch| {
            batch.into_iter().try_for_each(|delivery| match &target {
                Target::Callback(_) => self.call(broker, delivery, function),
                target => Ok(forward(broker, delivery, target)?),
            })
        });
        state.note_handed_over(broker);
        outcome
    }

    fn call(
        &self,
        broker: &Broker,
        delivery: Delivery,
        function: &mut Option<Function>,
    ) -> super::CallbackResult {
        let newer = self.next_function.lock().take();
        let function = newer.or_else(|| function.take()).map(|it| function.insert(it));
        let function = function.ok_or("the callback has no function yet")?;
        catch_unwind(AssertUnwindSafe(|| function(broker, &delivery)))
            .map_err(|_| "the callback panicked")??;
        Ok(delivery.ack()?)
    }
}

/// Moves a message to a queue or an exchange in one commit.
fn forward(broker: &Broker, mut delivery: Delivery, target: &Target) -> Result<(), Error> {
    let mut message = delivery.message.view();
    if let Target::Exchange(name) = target {
        message.exchange = name.as_bytes();
    }
    let mut publication = crate::engine::Publication::new(message)?;
    broker.backlog().map(super::Receipt::wait).transpose()?;
    broker.run(|core| {
        if let Target::Queue(name) = target {
            publication.queue = Some(core.find_queue(&name.to_string())?);
        }
        Ok(core.transact(&[publication], &[(delivery.claim.session, delivery.claim.tag)], drop)?)
    })?;
    delivery.claim.on_drop = None;
    Ok(())
}

impl Broker {
    pub(super) fn end_callback(&self, worker: &Worker, inbox: Arc<QueueState>) {
        let inbox: Queue = inbox.handle(self);
        // These fail only if the broker has stopped, and then there is nothing to hand over.
        let _ = inbox.close().and_then(|()| inbox.discard());
        worker.end();
    }

    /// Wakes the receivers for good, and ends every worker.
    pub(super) fn end_workers(&self) {
        let Workers { callbacks, forwarder } = {
            let mut workers = self.inner().workers.lock();
            self.inner().is_closing.store(true, Ordering::Relaxed);
            std::mem::take(&mut *workers)
        };
        let _ = self.engine().run(|core| core.wake_all());
        forwarder.into_iter().for_each(|forwarder| forwarder.end());
        callbacks.into_values().for_each(|(worker, inbox)| self.end_callback(&worker, inbox));
    }
}

impl Claimed {
    /// So that a record that cannot be read does not make its worker spin.
    fn back_off_if_dropped(mut self) -> Self {
        self.0.iter_mut().for_each(|(_, claim)| claim.on_drop = Some(Outcome::BackOff));
        self
    }
}
