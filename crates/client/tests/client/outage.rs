//! A broker that is down, killed or replaced.

use std::collections::HashMap;

use leveret_client::{SendError, Unconfirmed};
use tokio::sync::mpsc;

use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn kills_in_mid_stream_lose_nothing_and_keep_the_order() {
    const COUNT: u32 = 4000;
    let mut server = Server::down();
    let mut consumer = Running::accepting(server.consumer());
    let producer = server.builder().buffer_bytes(64 << 10).start().unwrap();
    let (sender, mut channel) = mpsc::channel(COUNT as usize);
    let forwarding = tokio::spawn(async move {
        producer.forward(&mut channel, |_, number, error| panic!("{number}: {error}")).await
    });
    server.start();

    let mut ids = HashMap::new();
    for first in (0..COUNT).step_by(1000) {
        (first..first + 1000).for_each(|number| sender.try_send(("job.new", number)).unwrap());
        // The last stretch is read to its end, and each of the others is cut short.
        let goal = if first + 1000 == COUNT { COUNT } else { first + 100 };
        while ids.len() < goal as usize {
            let message = consumer.next().await;
            assert!(message.body as usize <= ids.len(), "{} jumped the queue", message.body);
            assert_eq!(ids.entry(message.body).or_insert(message.id.clone()), &message.id);
        }
        server.kill();
        server.start();
    }
    drop(sender);
    assert_eq!(soon(forwarding).await.unwrap(), u64::from(COUNT));
    consumer.stop().await;
}

#[tokio::test]
async fn both_restore_their_topology_on_a_new_broker() {
    let mut server = Server::up();
    let mut consumer = Running::accepting(server.consumer());
    let producer = server.builder().start().unwrap();
    for number in 0..3 {
        soon(producer.send("job.new", &number)).await.unwrap();
        assert_eq!(consumer.next().await.body, number);
        server.replace();
    }
}

#[tokio::test]
async fn a_full_buffer_makes_senders_wait_and_a_cancelled_one_sends_nothing() {
    let mut server = Server::down();
    let producer = server.builder().declare(&queue()).buffer_bytes(0).start().unwrap();
    let first = producer.enqueue("job.new", &1).await.unwrap();
    assert!(stalls(producer.send("job.new", &2)).await);
    let (sender, mut channel) = mpsc::channel(1);
    sender.try_send(("job.new", 3)).unwrap();
    drop(sender);
    assert!(stalls(producer.forward(&mut channel, |_, _, error| panic!("{error}"))).await);

    server.start();
    soon(first).await.unwrap();
    assert_eq!(soon(producer.forward(&mut channel, |_, _, error| panic!("{error}"))).await, 1);
    assert_eq!(server.drain_numbers("jobs").await, [1, 3]);
}

#[tokio::test]
async fn closing_in_an_outage_says_what_was_given_up() {
    let server = Server::down();
    let producer = server.builder().buffer_bytes(0).start().unwrap();
    let receipt = producer.enqueue("job.new", &1).await.unwrap();
    let (waiting, closed) = tokio::join!(producer.send("job.new", &2), producer.close(SHORT));
    assert_eq!(closed, Err(Unconfirmed { count: 1 }));
    assert!(matches!(waiting, Err(SendError::Closed)));
    assert!(matches!(receipt.await, Err(SendError::Closed)));
}

#[tokio::test]
async fn with_nothing_to_finish_an_outage_delays_no_shutdown() {
    let server = Server::down();
    assert_eq!(soon(server.producer().close(LONG * 2)).await, Ok(()));
    let consumer = server
        .consumer()
        .run_until(tokio::time::sleep(SHORT), async |_: leveret_client::Message<u32>| Ok(()));
    assert_eq!(soon(consumer).await, Ok(()));
}
