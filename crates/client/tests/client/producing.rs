//! What is sent, and what becomes of a message that no queue wants.

use std::collections::HashMap;
use std::time::Duration;

use leveret_client::SendError;
use tokio::sync::mpsc;

use crate::support::*;

#[tokio::test]
async fn messages_are_json_with_an_app_id_and_persistent_by_default() {
    let server = Server::up();
    soon(server.producer().send("job.new", &HashMap::from([("size", 3)]))).await.unwrap();
    soon(server.builder().transient().start().unwrap().send("job.new", "text")).await.unwrap();
    let [first, second] = &server.drain("jobs").await[..] else { panic!("two were sent") };
    assert_eq!((&*first.data, &*second.data), (&br#"{"size":3}"#[..], &br#""text""#[..]));
    assert_eq!(first.properties.content_type(), &Some("application/json".into()));
    assert_eq!(first.properties.app_id(), &Some("tests".into()));
    assert_eq!([first, second].map(|it| *it.properties.delivery_mode()), [Some(2), Some(1)]);
    assert_ne!(first.properties.message_id(), second.properties.message_id());
}

#[tokio::test]
async fn closing_sends_what_nobody_waits_for() {
    let server = Server::up();
    let producer = server.producer();
    for number in 0..50 {
        producer.enqueue("job.new", &number).await.unwrap();
    }
    producer.clone().close(LONG).await.unwrap();
    assert!(matches!(producer.send("job.new", &50).await, Err(SendError::Closed)));
    assert_eq!(server.drain_numbers("jobs").await, Vec::from_iter(0..50));
}

#[tokio::test]
async fn messages_wait_in_order_for_their_queue_while_other_keys_pass() {
    let server = Server::up();
    let other = leveret_client::Queue::new("others", "other");
    let producer = server.builder().declare(&other).patience(LONG).start().unwrap();
    for number in 0..50 {
        producer.enqueue("job.new", &number).await.unwrap();
        soon(producer.send("other", &number)).await.unwrap();
    }
    let mut consumer = Running::accepting(server.consumer());
    for number in 0..50 {
        assert_eq!(consumer.next().await.body, number);
    }
}

#[tokio::test]
async fn each_return_is_blamed_on_its_own_message() {
    let server = Server::up();
    let producer = server.builder().declare(&queue()).patience(Duration::ZERO).start().unwrap();
    let (sender, mut channel) = mpsc::channel(90);
    for number in 0..90 {
        let key = if number % 3 == 2 { format!("nobody.{number}") } else { "job.new".into() };
        sender.try_send((key, number)).unwrap();
    }
    drop(sender);
    let mut failed = Vec::new();
    let on_failure = |_, number, error| {
        assert!(matches!(error, SendError::Unroutable), "{error}");
        failed.push(number);
    };
    assert_eq!(soon(producer.forward(&mut channel, on_failure)).await, 60);
    failed.sort();
    let (unroutable, routed) = (0..90).partition::<Vec<u32>, _>(|number| number % 3 == 2);
    assert_eq!((failed, server.drain_numbers("jobs").await), (unroutable, routed));
}

#[tokio::test]
async fn patience_runs_out_unless_discarding_was_asked_for() {
    let server = Server::up();
    let producer = server.builder().patience(SHORT * 3).start().unwrap();
    let sends = ["a", "a", "b"].map(|key| producer.send(key, &0));
    for outcome in soon(futures_util::future::join_all(sends)).await {
        assert!(matches!(outcome, Err(SendError::Unroutable)), "{outcome:?}");
    }
    soon(server.builder().discard_unroutable().start().unwrap().send("a", &0)).await.unwrap();
}
