//! Users' functions as targets.
//!
//! A callback is a worker thread and a hidden, transient queue: its inbox. Binding the callback
//! binds its inbox, so routing never runs the function, and each message reaches it once.

use std::error::Error as StdError;
use std::fmt;
use std::sync::Arc;

use super::broker::Broker;
use super::name::check_length;
use super::options::QueueOptions;
use super::queue::Queue;
use super::received::Received;
use super::target::Target;
use super::worker::Worker;
use crate::error::Error;

pub(super) const INBOX_PREFIX: &str = "amq.callback.";

pub(super) fn inbox_name(callback: &str) -> String {
    format!("{INBOX_PREFIX}{callback}")
}

/// What a callback returns. `Ok` acks the message, and `Err` retries it after a growing pause.
pub type CallbackResult = Result<(), Box<dyn StdError + Send + Sync>>;

pub(super) type Function = Box<dyn FnMut(&Broker, &Received) -> CallbackResult + Send>;

/// A function that messages are passed to. Bind it to exchanges, or subscribe it to queues.
///
/// It runs until it is closed or the broker is. Dropping this handle does not stop it.
#[derive(Clone)]
pub struct Callback {
    broker: Broker,
    name: Arc<str>,
}

impl Broker {
    /// Starts a callback, or gives the one of this name a new function.
    ///
    /// The function runs on a thread of its own, for one message at a time. It may call the broker,
    /// and a panic counts as an `Err`. Use the broker that it is given: a handle that it captures
    /// keeps the directory open until [`Self::shutdown`].
    ///
    /// ```
    /// let broker = leveret::Broker::temporary()?;
    /// let shout = broker.callback("shout", |broker, message| {
    ///     broker.send("loud", message.body().to_ascii_uppercase())?;
    ///     Ok(())
    /// })?;
    /// let quiet = broker.queue("quiet")?;
    /// quiet.subscribe(&shout)?;
    /// quiet.send("hello")?;
    /// assert_eq!(broker.queue("loud")?.recv()?.body(), b"HELLO");
    /// # Ok::<(), leveret::Error>(())
    /// ```
    pub fn callback(
        &self,
        name: &str,
        function: impl FnMut(&Broker, &Received) -> CallbackResult + Send + 'static,
    ) -> Result<Callback, Error> {
        let inbox = inbox_name(name);
        check_length(&inbox)?;
        let mut workers = self.inner().workers.lock();
        self.check_open()?;
        let worker = match workers.callbacks.get(name) {
            Some((worker, _)) => worker.clone(),
            None => {
                let id = self.run(|core| {
                    core.declare_queue(
                        self.inner().client,
                        QueueOptions::new().transient().spec(inbox.clone()),
                    )?;
                    Ok(core.find_queue(&inbox)?)
                })?;
                let (worker, inbox) =
                    (Worker::start(self, Some(name))?, Queue::new(self, id, inbox));
                workers.callbacks.insert(name.into(), (worker.clone(), inbox.state.clone()));
                inbox.add_subscriber(Target::Callback(name.into()), &worker)?;
                worker
            }
        };
        let unused = worker.next_function.lock().replace(Box::new(function));
        drop((workers, unused));
        Ok(Callback { broker: self.clone(), name: name.into() })
    }
}

impl Callback {
    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Lets it finish what exchanges have sent it, and then unbinds, unsubscribes and ends it.
    pub fn close(&self) {
        let running = self.broker.inner().workers.lock().callbacks.remove(&*self.name);
        running.into_iter().for_each(|(worker, inbox)| self.broker.end_callback(&worker, inbox));
    }
}

impl fmt::Debug for Callback {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Callback").field(&self.name).finish()
    }
}
