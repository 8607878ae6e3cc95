//! `kill -9` under load loses no confirmed message, and keeps the order.

use std::collections::VecDeque;

use futures_lite::future::poll_once;

use crate::support::{Broker, done, persistent};

const IN_FLIGHT: usize = 200;

fn body(number: usize) -> String {
    format!("{number:0256}")
}

#[tokio::test]
async fn every_confirmed_message_is_there_in_order() {
    let mut broker = Broker::start();
    let mut client = broker.connect().await;
    client.declare("q").await;
    let mut kept = 0;
    for round_messages in [300, 700, 1100] {
        let (mut confirmed, sent) = (kept, kept + round_messages);
        let mut confirms = VecDeque::new();
        for number in kept..sent {
            if confirms.len() == IN_FLIGHT {
                let confirm: lapin::PublisherConfirm = confirms.pop_front().unwrap();
                assert!(done(confirm).await.is_ack());
                confirmed += 1;
            }
            confirms.push_back(client.send("", "q", body(number), persistent()).await);
        }
        broker = broker.restart();
        for confirm in confirms {
            confirmed +=
                usize::from(matches!(poll_once(confirm).await, Some(Ok(it)) if it.is_ack()));
        }
        client = broker.connect().await;
        kept = client.ready("q").await as usize;
        assert!((confirmed..=sent).contains(&kept), "{confirmed} confirmed, {kept} kept");
    }

    let mut inbox = client.consume("q", true).await;
    for number in 0..kept {
        assert_eq!(inbox.next().await.data, body(number).as_bytes());
    }
}
