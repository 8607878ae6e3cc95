//! Routing by each type of exchange, and between exchanges.

use lapin::ExchangeKind;

use crate::support::{Broker, done, persistent, table};

#[tokio::test]
async fn each_type_routes_its_own_way_after_a_kill() {
    let cases = [
        ("direct", ExchangeKind::Direct, "a.b", &["a.b"][..]),
        ("fanout", ExchangeKind::Fanout, "a.b", &["a.b", "a.c", "z"]),
        ("topic", ExchangeKind::Topic, "a.*", &["a.b", "a.c"]),
        ("headers", ExchangeKind::Headers, "a.b", &["z"]),
    ];
    let broker = Broker::start();
    let client = broker.connect().await;
    for (name, kind, key, _) in cases.clone() {
        client.declare_exchange(name, kind).await;
        client.declare(name).await;
        client.bind(name, name, key, &[("x-match", "all"), ("key", "z")]).await;
    }

    let broker = broker.restart();
    let client = broker.connect().await;
    for (name, _, _, expected) in cases {
        for key in ["a.b", "a.c", "z"] {
            client.publish(name, key, key, persistent().with_headers(table(&[("key", key)]))).await;
        }
        assert_eq!(client.drain(name).await, expected, "{name}");
    }
}

#[tokio::test]
async fn a_cycle_of_exchanges_delivers_once() {
    let broker = Broker::start();
    let client = broker.connect().await;
    for queue in ["all", "last"] {
        client.declare(queue).await;
    }
    for name in ["a", "b", "c"] {
        client.declare_exchange(name, ExchangeKind::Fanout).await;
        client.bind("all", name, "", &[]).await;
    }
    client.bind("last", "c", "", &[]).await;
    for (from, to) in [("a", "b"), ("b", "c"), ("c", "a"), ("a", "a")] {
        let (to, from, options) = (to.into(), from.into(), Default::default());
        done(client.channel.exchange_bind(to, from, "".into(), options, table(&[]))).await;
    }
    client.publish("a", "", "once", persistent()).await;
    assert_eq!([client.drain("all").await, client.drain("last").await], [["once"]; 2]);
}
