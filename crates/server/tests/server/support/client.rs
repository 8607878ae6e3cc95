//! `lapin`, less its options and its errors.

use std::net::SocketAddr;

use futures_lite::StreamExt;
use lapin::message::Delivery;
use lapin::options::{BasicConsumeOptions, BasicGetOptions, QueueDeclareOptions};
use lapin::types::{AMQPValue, FieldTable};
use lapin::{BasicProperties, Channel, Connection, Consumer, ExchangeKind, PublisherConfirm};

use super::done;

pub fn table(entries: &[(&str, &str)]) -> FieldTable {
    let mut table = FieldTable::default();
    for (name, value) in entries {
        table.insert((*name).into(), AMQPValue::LongString((*value).into()));
    }
    table
}

pub fn persistent() -> BasicProperties {
    BasicProperties::default().with_delivery_mode(2)
}

/// A delivery's body, marked if it is flagged as redelivered.
pub fn text(delivery: &Delivery) -> String {
    let mark = if delivery.redelivered { " again" } else { "" };
    format!("{}{mark}", String::from_utf8_lossy(&delivery.data))
}

/// A connection with one channel, in confirm mode.
pub struct Client {
    pub connection: Connection,
    pub channel: Channel,
}

impl Client {
    pub async fn connect(address: SocketAddr) -> Self {
        let uri = format!("amqp://{address}/%2f");
        let connection = done(Connection::connect(&uri, Default::default())).await;
        let channel = done(connection.create_channel()).await;
        done(channel.confirm_select(Default::default())).await;
        Self { connection, channel }
    }

    /// Declares a durable queue.
    pub async fn declare(&self, queue: &str) {
        self.declare_with(queue, QueueDeclareOptions::durable(), &[]).await;
    }

    pub async fn declare_with(
        &self,
        queue: &str,
        options: QueueDeclareOptions,
        arguments: &[(&str, &str)],
    ) {
        done(self.channel.queue_declare(queue.into(), options, table(arguments))).await;
    }

    /// How many messages are ready in a queue that must exist.
    pub async fn ready(&self, queue: &str) -> u32 {
        let options = QueueDeclareOptions::default().passive();
        done(self.channel.queue_declare(queue.into(), options, table(&[]))).await.message_count()
    }

    /// Declares a durable exchange.
    pub async fn declare_exchange(&self, name: &str, kind: ExchangeKind) {
        let options =
            lapin::options::ExchangeDeclareOptions { durable: true, ..Default::default() };
        done(self.channel.exchange_declare(name.into(), kind, options, table(&[]))).await;
    }

    pub async fn bind(&self, queue: &str, exchange: &str, key: &str, arguments: &[(&str, &str)]) {
        let (queue, exchange, key) = (queue.into(), exchange.into(), key.into());
        done(self.channel.queue_bind(queue, exchange, key, Default::default(), table(arguments)))
            .await;
    }

    pub async fn send(
        &self,
        exchange: &str,
        key: &str,
        body: impl AsRef<[u8]>,
        properties: BasicProperties,
    ) -> PublisherConfirm {
        let (exchange, key, body) = (exchange.into(), key.into(), body.as_ref());
        done(self.channel.basic_publish(exchange, key, Default::default(), body, properties)).await
    }

    /// Sends, and waits for the confirm.
    pub async fn publish(
        &self,
        exchange: &str,
        key: &str,
        body: impl AsRef<[u8]>,
        properties: BasicProperties,
    ) {
        assert!(done(self.send(exchange, key, body, properties).await).await.is_ack());
    }

    /// Declares a durable queue, and puts persistent messages in it.
    pub async fn fill(&self, queue: &str, bodies: &[&str]) {
        self.declare(queue).await;
        for body in bodies {
            self.publish("", queue, body, persistent()).await;
        }
    }

    pub async fn consume(&self, queue: &str, no_ack: bool) -> Inbox {
        let options = BasicConsumeOptions { no_ack, ..Default::default() };
        Inbox(done(self.channel.basic_consume(queue.into(), "".into(), options, table(&[]))).await)
    }

    pub async fn get(&self, queue: &str, no_ack: bool) -> Option<Delivery> {
        let message = done(self.channel.basic_get(queue.into(), BasicGetOptions { no_ack })).await;
        message.map(|message| message.delivery)
    }

    /// Gets messages until the queue is empty.
    pub async fn drain(&self, queue: &str) -> Vec<String> {
        let mut texts = Vec::new();
        while let Some(delivery) = self.get(queue, true).await {
            texts.push(text(&delivery));
        }
        texts
    }

    pub async fn close(self) {
        done(self.connection.close(200, "".into())).await;
    }
}

pub struct Inbox(pub Consumer);

impl Inbox {
    pub async fn next(&mut self) -> Delivery {
        done(self.0.try_next()).await.expect("the consumer goes on")
    }

    pub async fn take(&mut self, count: usize) -> Vec<String> {
        let mut texts = Vec::new();
        for _ in 0..count {
            texts.push(text(&self.next().await));
        }
        texts
    }
}
