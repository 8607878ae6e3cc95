//! SIGTERM and SIGINT close cleanly.

use futures_lite::StreamExt;
use lapin::ErrorKind;
use lapin::options::QueueDeclareOptions;
use rustix::process::Signal;

use crate::support::{Broker, done, persistent};

async fn closes_cleanly_on(signal: Signal) {
    let mut broker = Broker::start();
    let client = broker.connect().await;
    client.declare_with("q", QueueDeclareOptions::durable().auto_delete(), &[]).await;
    for body in ["acked", "unacked", "waiting"] {
        client.publish("", "q", body, persistent()).await;
    }
    assert!(client.get("q", true).await.is_some());
    done(client.channel.basic_qos(1, Default::default())).await;
    let mut inbox = client.consume("q", false).await;
    assert_eq!(inbox.take(1).await, ["unacked"]);

    broker.signal(signal);
    let error = done(async { inbox.0.try_next().await.err().ok_or("no error came") }).await;
    assert!(matches!(error.kind(), ErrorKind::ProtocolError(it) if it.get_id() == 320), "{error}");
    assert_eq!(broker.process.wait().0.code(), Some(0));

    let mut broker = broker.restart();
    assert_eq!(broker.connect().await.drain("q").await, ["unacked again", "waiting"]);
    assert!(!broker.stop().contains("did not close"));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn terminate() {
    closes_cleanly_on(Signal::TERM).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn interrupt() {
    closes_cleanly_on(Signal::INT).await;
}
