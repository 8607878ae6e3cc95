//! A body of many frames, larger than a segment of the log.

use crate::support::{Broker, persistent};

#[tokio::test]
async fn it_arrives_whole_before_and_after_a_kill() {
    // A prime period, so that a misplaced frame would show.
    let body = (0..251).collect::<Vec<u8>>().repeat(70_000);
    let broker = Broker::start();
    let client = broker.connect().await;
    client.declare("q").await;
    let mut inbox = client.consume("q", false).await;
    client.publish("", "q", &body, persistent()).await;
    assert!(inbox.next().await.data == body);

    let broker = broker.restart();
    assert!(broker.connect().await.get("q", true).await.unwrap().data == body);
}
