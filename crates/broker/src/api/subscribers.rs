//! A queue's ring of subscribers. Each is a consumer in the engine, beside any AMQP consumers.

use std::sync::Arc;

use super::closing::Subscription;
use super::outcome::{Added, Removed};
use super::queue::Queue;
use super::target::Target;
use super::worker::Worker;
use crate::engine::ConsumerSpec;
use crate::error::Error;

impl Queue {
    /// Adds a callback, a queue or an exchange to those who take this queue's messages in turn.
    ///
    /// A message moves to a queue or an exchange atomically. Subscribers are served before
    /// receivers. A subscription is not stored: after an open, messages wait until it is made again.
    ///
    /// ```
    /// let broker = leveret::Broker::temporary()?;
    /// let (jobs, left, right) = (broker.queue("jobs")?, broker.queue("left")?, broker.queue("right")?);
    /// jobs.subscribe(&left)?;
    /// jobs.subscribe(&right)?;
    /// jobs.send_batch(["a", "b", "c", "d"])?;
    /// jobs.close()?;
    /// assert_eq!((left.counts()?.ready, right.counts()?.ready), (2, 2));
    /// # Ok::<(), leveret::Error>(())
    /// ```
    pub fn subscribe(&self, subscriber: impl Into<Target>) -> Result<Added, Error> {
        let target = subscriber.into();
        let mut workers = self.broker.inner().workers.lock();
        self.broker.check_open()?;
        let worker = match &target {
            Target::Callback(name) => {
                &workers.callbacks.get(name).ok_or_else(|| Error::NoCallback(name.clone()))?.0
            }
            Target::Queue(name) if *name == self.name() => {
                return Err(Error::SelfSubscription(self.state.name.clone()));
            }
            _ => {
                self.broker.run(|core| Ok(core.check_exists(&target.resource())?))?;
                match &mut workers.forwarder {
                    Some(forwarder) => forwarder,
                    none => none.insert(Worker::start(&self.broker, None)?),
                }
            }
        };
        self.add_subscriber(target.clone(), worker)
    }

    /// Takes a subscriber out of the ring. What it has not started on stays in the queue.
    pub fn unsubscribe(&self, subscriber: impl Into<Target>) -> Result<Removed, Error> {
        let target = subscriber.into();
        let removed: Vec<_> =
            self.state.subscriptions.lock().extract_if(.., |it| it.target == target).collect();
        let is_found = !removed.is_empty();
        self.cancel_subscriptions(removed)?;
        self.state.finish_close_if_due(&self.broker);
        Ok(Removed::if_found(is_found))
    }

    /// The subscribers, in the order that they were added.
    pub fn subscribers(&self) -> Vec<Target> {
        self.state.subscriptions.lock().iter().map(|it| it.target.clone()).collect()
    }

    pub(super) fn add_subscriber(
        &self,
        target: Target,
        worker: &Arc<Worker>,
    ) -> Result<Added, Error> {
        let mut subscriptions = self.state.subscriptions.lock();
        // Held across the trip, so that the worker finds the route of its first message.
        let mut routes = worker.routes.lock();
        let is_new = subscriptions.iter().all(|it| it.target != target);
        let consumer = self.broker.run(|core| {
            self.state.check_writable(core)?;
            let consume =
                || core.consume(worker.session, &self.state.name, ConsumerSpec::default());
            Ok(is_new.then(consume).transpose()?)
        })?;
        if let Some(consumer) = consumer {
            routes.insert(consumer, (self.state.clone(), target.clone()));
            subscriptions.push(Subscription { target, worker: worker.clone(), consumer });
        }
        Ok(Added::if_new(is_new))
    }

    pub(super) fn cancel_subscriptions(
        &self,
        subscriptions: Vec<Subscription>,
    ) -> Result<(), Error> {
        let cancelled = self
            .broker
            .engine()
            .run(|core| subscriptions.iter().for_each(|it| core.cancel(it.consumer)));
        subscriptions.iter().for_each(|it| drop(it.worker.routes.lock().remove(&it.consumer)));
        cancelled.map(drop)
    }
}
