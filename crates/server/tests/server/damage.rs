//! A damaged body costs its own message, is reported, and is never delivered.

use std::fs;

use crate::support::{Broker, Client, done, text};

const VICTIM: &str = "the body that will be damaged";

async fn damaged_broker() -> Broker {
    let mut broker = Broker::start();
    let client = broker.connect().await;
    client.fill("q", &["before", VICTIM, "after"]).await;
    client.close().await;
    broker.stop();
    let mut damaged_count = 0;
    for entry in fs::read_dir(&broker.directory).unwrap() {
        let path = entry.unwrap().path();
        let mut bytes = fs::read(&path).unwrap();
        if let Some(at) = bytes.windows(VICTIM.len()).position(|it| it == VICTIM.as_bytes()) {
            bytes[at] ^= 1;
            fs::write(path, bytes).unwrap();
            damaged_count += 1;
        }
    }
    assert_eq!(damaged_count, 1);
    broker.restart()
}

/// Checks that the damage was logged once, and that its message does not come back.
async fn assert_reported_and_gone(mut broker: Broker, client: Client) {
    client.close().await;
    let client = broker.connect().await;
    assert_eq!(client.ready("q").await, 0);
    client.close().await;
    assert_eq!(broker.stop().matches("are damaged").count(), 1);
}

#[tokio::test]
async fn a_consumer_gets_the_rest() {
    for no_ack in [false, true] {
        let broker = damaged_broker().await;
        let client = broker.connect().await;
        done(client.channel.basic_qos(1, Default::default())).await;
        let mut inbox = client.consume("q", no_ack).await;
        for body in ["before", "after"] {
            let delivery = inbox.next().await;
            assert_eq!(text(&delivery), body);
            if !no_ack {
                done(delivery.ack(Default::default())).await;
            }
        }
        assert_reported_and_gone(broker, client).await;
    }
}

#[tokio::test]
async fn a_get_passes_on_to_the_next() {
    let broker = damaged_broker().await;
    let client = broker.connect().await;
    assert_eq!(client.drain("q").await, ["before", "after"]);
    assert_reported_and_gone(broker, client).await;
}
