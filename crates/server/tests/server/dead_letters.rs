//! A rejected message moves on, with the story of its death.

use lapin::options::QueueDeclareOptions;
use lapin::types::{AMQPValue, FieldTable};

use crate::support::{Broker, done, persistent, table, text};

fn assert_holds(headers: &FieldTable, entries: &[(&str, &str)]) {
    for (name, value) in table(entries).inner() {
        assert_eq!(headers.inner().get(name), Some(value), "{name}");
    }
}

#[tokio::test]
async fn a_rejected_message_gets_rabbitmqs_headers() {
    let broker = Broker::start();
    let client = broker.connect().await;
    client.declare("dead").await;
    let arguments = [("x-dead-letter-exchange", ""), ("x-dead-letter-routing-key", "dead")];
    client.declare_with("work", QueueDeclareOptions::durable(), &arguments).await;
    client.bind("work", "amq.direct", "job", &[]).await;
    let properties = persistent().with_headers(table(&[("mine", "kept")]));
    client.publish("amq.direct", "job", "a", properties.with_expiration("3600000".into())).await;
    done(client.get("work", false).await.unwrap().reject(Default::default())).await;

    let letter = client.consume("dead", true).await.next().await;
    assert_eq!((&*text(&letter), letter.routing_key.as_str()), ("a", "dead"));
    assert_eq!(letter.properties.expiration(), &None);
    let headers = letter.properties.headers().as_ref().unwrap();
    assert_holds(headers, &[("mine", "kept"), ("x-first-death-queue", "work")]);
    assert_holds(headers, &[("x-last-death-reason", "rejected")]);
    let deaths = headers.inner()["x-death"].as_array().unwrap();
    let [AMQPValue::FieldTable(death)] = deaths.as_slice() else { panic!("{deaths:?}") };
    assert_holds(death, &[("queue", "work"), ("reason", "rejected"), ("exchange", "amq.direct")]);
    assert_holds(death, &[("original-expiration", "3600000")]);
    assert_eq!(death.inner()["count"], AMQPValue::LongLongInt(1));
    assert_eq!(client.ready("work").await, 0);
}
