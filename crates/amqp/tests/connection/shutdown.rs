//! Saying goodbye.

use leveret_amqp::codec::Method;

use crate::cold::reading;
use crate::support::frames::*;
use crate::support::{Broker, NOTHING};

const GOODBYE: &str = "connection.close 320 0/0";

#[test]
fn what_was_taken_is_confirmed_first_and_nothing_more_is_taken() {
    let broker = Broker::with_queue(NOTHING);
    let mut client = broker.connect();
    client.write([select_confirms(), publish("q", PERSISTENT, "a")].concat());
    client.connection.shut_down();
    assert_eq!(client.send(publish("q", PERSISTENT, "late")), NOTHING);
    assert_eq!(client.settle(), ["basic.ack 1", GOODBYE]);
    client.write(on(0, Method::ConnectionCloseOk));
    assert!(client.connection.is_finished());
    assert_eq!(broker.ready(), 1);
}

#[test]
fn an_auto_ack_delivery_that_went_out_does_not_come_back() {
    let broker = Broker::with_queue(["a"]).reopen();
    let mut client = reading(&broker);
    client.connection.shut_down();
    assert_eq!(client.settle(), ["basic.deliver a", GOODBYE]);
    assert_eq!(broker.ready(), 0);
}

#[test]
fn a_handshake_just_ends() {
    let mut client = Broker::new().accept();
    client.connection.shut_down();
    assert_eq!(client.send(handshake(tune(0, 0, 0))), NOTHING);
    assert!(client.connection.is_finished());
}

#[test]
fn closing_the_engine_wakes_an_idle_connection() {
    let broker = Broker::new();
    let mut client = broker.connect();
    broker.engine.close().unwrap();
    assert_eq!(client.replies(), [GOODBYE]);
}
