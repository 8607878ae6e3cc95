//! Deliveries keep their place among the replies, and a waiting consumer is woken.

use leveret_amqp::codec::Method;

use crate::support::frames::*;
use crate::support::{Broker, NOTHING};

#[test]
fn deliveries_fall_between_consume_ok_and_cancel_ok() {
    let mut client = Broker::with_queue(["a"]).connect();
    let cancel = frame!(1, BasicCancel { consumer_tag: b"c"; no_wait });
    let requests = [consume("q", false), cancel, publish("q", TRANSIENT, "b")];
    let expected = ["basic.consume-ok", "basic.deliver a", "basic.cancel-ok"];
    assert_eq!(client.call(requests.concat()), expected);
}

#[test]
fn another_connection_wakes_a_consumer() {
    let broker = Broker::with_queue(NOTHING);
    let (mut consumer, mut other) = (broker.connect(), broker.connect());
    consumer.send(consume("q", true));
    for body in ["a", "b"] {
        other.write(publish("q", PERSISTENT, body));
        assert_eq!(consumer.replies(), [format!("basic.deliver {body}")]);
    }
    other.write(delete("q"));
    assert_eq!(consumer.replies(), ["basic.cancel"]);
}

#[test]
fn however_a_consumer_ends_its_unacked_messages_go_back() {
    let refused = on(1, Method::BasicQosOk);
    for ending in [Some(close_channel(1)), Some(ack(9)), Some(close()), Some(refused), None] {
        let broker = Broker::with_queue(["a", "b"]);
        let (mut first, mut second) = (broker.connect(), broker.connect());
        first.call([consume("q", false), ack(1)].concat());
        second.call(consume("q", false));
        match ending {
            Some(ending) => first.write(ending),
            None => drop(first),
        }
        assert_eq!(second.settle(), ["basic.deliver again b"]);
    }
}

#[test]
fn recover_answers_and_then_delivers_again() {
    let mut client = Broker::with_queue(["a"]).connect();
    client.call(consume("q", false));
    let replies = client.call(frame!(1, BasicRecover { requeue: true }));
    assert_eq!(replies, ["basic.recover-ok", "basic.deliver again a"]);
}

#[test]
fn a_cancel_notice_follows_the_delete_ok_that_caused_it() {
    let mut client = Broker::with_queue(NOTHING).connect();
    client.send(consume("q", false));
    assert_eq!(client.send(delete("q")), NOTHING);
    assert_eq!(client.settle(), ["queue.delete-ok 0", "basic.cancel"]);
}
