//! What no retry can mend is an error, and costs nothing else.

use std::collections::HashMap;

use leveret_client::*;
use serde_json::value::RawValue;

use crate::support::*;

async fn refusal_of_consumer(consumer: Consumer) -> Refusal {
    match soon(consumer.run(async |_: Message<u32>| Ok(()))).await {
        Err(ConsumeError::Refused(refusal)) => refusal,
        other => panic!("{other:?}"),
    }
}

#[tokio::test]
async fn a_wrong_password_is_refused_and_not_shown() {
    let server = Server::up();
    let broker = Broker::new(&format!("amqp://guest:hunter2@{}", server.address)).unwrap();
    let builder = Producer::builder(&broker, &exchange(), "tests");
    let error = soon(builder.clone().start().unwrap().send("job.new", &1)).await.unwrap_err();
    assert!(matches!(error, SendError::Refused(Refusal { code: 403, .. })), "{error}");
    let consumer = Consumer::new(&broker, &exchange(), &queue());
    let refusal = refusal_of_consumer(consumer.clone()).await;
    let malformed = Broker::new("amqp://guest:hunter2@host:port").unwrap_err();
    let shown = format!("{builder:?} {consumer:?} {error:?} {refusal:?} {malformed:?}");
    assert!(!shown.contains("hunter2"), "{shown}");
}

#[tokio::test]
async fn a_conflicting_exchange_is_refused_until_it_is_gone() {
    let server = Server::up();
    let (channel, kind) = (server.channel().await, lapin::ExchangeKind::Fanout);
    channel.exchange_declare("events".into(), kind, <_>::default(), <_>::default()).await.unwrap();
    assert_eq!(refusal_of_consumer(server.consumer()).await.code, 406);
    let producer = server.producer();
    let outcome = soon(producer.send("job.new", &1)).await;
    assert!(matches!(outcome, Err(SendError::Refused(Refusal { code: 406, .. }))), "{outcome:?}");

    channel.exchange_delete("events".into(), <_>::default()).await.unwrap();
    // A try that began before the deletion may still fail one message.
    soon(async { while producer.send("job.new", &2).await.is_err() {} }).await;
    assert_eq!(server.drain_numbers("jobs").await, [2]);
}

#[tokio::test]
async fn an_oversized_message_fails_alone() {
    let server = Server::up();
    let producer = server.builder().declare(&queue()).buffer_bytes(1 << 30).start().unwrap();
    soon(producer.send("job.new", &0)).await.unwrap();
    let mebibyte = RawValue::from_string("1".repeat(1 << 20)).unwrap();
    let before = producer.enqueue("job.new", &1).await.unwrap();
    let oversized = producer.enqueue("job.new", &vec![&mebibyte; 128]).await.unwrap();
    soon(producer.send("job.new", &2)).await.unwrap();
    before.await.unwrap();
    assert!(matches!(oversized.await, Err(SendError::Refused(Refusal { code: 406, .. }))));
    let mut numbers = server.drain_numbers("jobs").await;
    numbers.dedup();
    assert_eq!(numbers, [0, 1, 2]);
}

#[tokio::test]
async fn what_cannot_be_sent_fails_with_no_broker() {
    let (server, long) = (Server::down(), "k".repeat(256));
    let producer = server.producer();
    assert!(matches!(producer.send(&long, &1).await, Err(SendError::RoutingKey(_))));
    let no_json = HashMap::from([((1, 2), 3)]);
    assert!(matches!(producer.send("job.new", &no_json).await, Err(SendError::Encode(_))));
    let unnamed = server.builder().declare(&Queue::new("", "#")).start();
    assert_eq!(unnamed.unwrap_err(), ConfigError::Unnamed);

    // The name fits, but not those of the queues for its failures.
    let consumer = Consumer::new(&server.broker(), &exchange(), &Queue::new(&long[..255], "#"));
    let outcome = consumer.run(async |_: Message<u32>| Ok(())).await;
    assert!(matches!(outcome, Err(ConsumeError::Config(ConfigError::Name(_)))));
    assert_eq!(Broker::new("amqps://127.0.0.1").is_ok(), cfg!(feature = "tls"));
}
