use std::time::Duration;

use lapin::message::Delivery;
use lapin::options::BasicGetOptions;
use lapin::{BasicProperties, Channel, Connection};
use leveret_client::*;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

pub use crate::server::Server;

/// Only ever waited out by a test that has failed.
pub const LONG: Duration = Duration::from_secs(60);
pub const SHORT: Duration = Duration::from_millis(20);

pub async fn soon<T>(future: impl Future<Output = T>) -> T {
    timeout(LONG, future).await.expect("it never happened")
}

pub fn exchange() -> Exchange {
    Exchange::new("events", ExchangeKind::Topic)
}

pub fn queue() -> Queue {
    Queue::new("jobs", "job.*")
}

impl Server {
    pub fn broker(&self) -> Broker {
        Broker::new(&format!("amqp://{}", self.address)).unwrap().back_off(SHORT / 4, SHORT)
    }

    pub fn builder(&self) -> ProducerBuilder {
        Producer::builder(&self.broker(), &exchange(), "tests")
    }

    /// A producer that declares the queue.
    pub fn producer(&self) -> Producer {
        self.builder().declare(&queue()).start().unwrap()
    }

    pub fn consumer(&self) -> Consumer {
        Consumer::new(&self.broker(), &exchange(), &queue())
    }

    pub async fn fill(&self, numbers: impl IntoIterator<Item = u32>) {
        let producer = self.producer();
        for number in numbers {
            soon(producer.send("job.new", &number)).await.unwrap();
        }
    }

    pub async fn channel(&self) -> Channel {
        let url = format!("amqp://{}", self.address);
        Connection::connect(&url, <_>::default()).await.unwrap().create_channel().await.unwrap()
    }

    /// Publishes as another kind of client might.
    pub async fn publish_raw(&self, body: &[u8], properties: BasicProperties) {
        let (channel, exchange, key) = (self.channel().await, "events".into(), "job.raw".into());
        channel.confirm_select(<_>::default()).await.unwrap();
        let confirm = channel.basic_publish(exchange, key, <_>::default(), body, properties);
        assert!(confirm.await.unwrap().await.unwrap().is_ack());
    }

    pub async fn drain(&self, queue: &str) -> Vec<Delivery> {
        let (channel, mut found) = (self.channel().await, Vec::new());
        let options = BasicGetOptions { no_ack: true };
        while let Some(got) = channel.basic_get(queue.into(), options).await.unwrap() {
            found.push(got.delivery);
        }
        found
    }

    pub async fn drain_numbers(&self, queue: &str) -> Vec<u32> {
        self.drain(queue).await.iter().map(|it| serde_json::from_slice(&it.data).unwrap()).collect()
    }
}

/// A consumer on a task, which reports each message before it is judged.
pub struct Running {
    seen: mpsc::UnboundedReceiver<Message<u32>>,
    stop: oneshot::Sender<()>,
    task: JoinHandle<Result<(), ConsumeError>>,
}

impl Running {
    pub fn new(consumer: Consumer, judge: fn(&Message<u32>) -> Result<(), Failure>) -> Self {
        let ((report, seen), (stop, stopped)) = (mpsc::unbounded_channel(), oneshot::channel());
        let handler = async move |message: Message<u32>| {
            report.send(message.clone())?;
            judge(&message)
        };
        let shutdown = async { stopped.await.unwrap_or(()) };
        Self { seen, stop, task: tokio::spawn(consumer.run_until(shutdown, handler)) }
    }

    pub fn accepting(consumer: Consumer) -> Self {
        Self::new(consumer, |_| Ok(()))
    }

    pub async fn next(&mut self) -> Message<u32> {
        soon(self.seen.recv()).await.unwrap()
    }

    pub async fn stop(self) {
        self.stop.send(()).unwrap();
        soon(self.task).await.unwrap().unwrap();
    }
}

/// Whether `future` is still waiting after a while. A slow machine can only make this true.
pub async fn stalls(future: impl Future) -> bool {
    tokio::select! {
        _ = future => false,
        () = sleep(SHORT) => true,
    }
}
