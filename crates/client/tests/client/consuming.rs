//! When a message is acked, and how a consumer ends.

use std::future::pending;

use leveret_client::{Consumer, Message};
use tokio::sync::Notify;
use tokio::task::yield_now;

use crate::support::*;

#[tokio::test]
async fn a_shutdown_lets_the_handler_finish_and_returns_the_rest() {
    let server = Server::up();
    server.fill(0..5).await;
    let (shutdown, mut finished) = (Notify::new(), Vec::new());
    let handler = async |message: Message<u32>| {
        shutdown.notify_one();
        yield_now().await;
        finished.push((message.body, message.routing_key, message.app_id));
        Ok(())
    };
    soon(server.consumer().run_until(shutdown.notified(), handler)).await.unwrap();
    assert_eq!(finished, [(0, "job.new".into(), Some("tests".into()))]);
    assert_eq!(server.drain_numbers("jobs").await, [1, 2, 3, 4]);
}

/// Drops `consumer` inside its first handler, and returns what the next consumer gets first.
async fn first_after_abandoning(server: &Server, consumer: Consumer) -> Message<u32> {
    server.fill(0..2).await;
    let is_handling = Notify::new();
    let handler = async |_: Message<u32>| {
        is_handling.notify_one();
        pending().await
    };
    tokio::select! {
        outcome = consumer.run(handler) => panic!("{outcome:?}"),
        () = soon(is_handling.notified()) => {}
    }
    let mut next = Running::accepting(server.consumer());
    next.next().await
}

#[tokio::test]
async fn a_message_whose_handler_never_finished_comes_again() {
    let server = Server::up();
    let message = first_after_abandoning(&server, server.consumer()).await;
    assert_eq!((message.body, message.is_redelivered), (0, true));
}

#[tokio::test]
async fn a_message_that_was_acked_on_receipt_does_not() {
    let server = Server::up();
    assert_eq!(first_after_abandoning(&server, server.consumer().ack_on_receipt()).await.body, 1);
}

#[tokio::test]
async fn a_deleted_queue_is_declared_again() {
    let server = Server::up();
    let mut consumer = Running::accepting(server.consumer());
    let producer = server.builder().start().unwrap();
    for number in 0..2 {
        soon(producer.send("job.new", &number)).await.unwrap();
        assert_eq!(consumer.next().await.body, number);
        server.channel().await.queue_delete("jobs".into(), <_>::default()).await.unwrap();
    }
}
