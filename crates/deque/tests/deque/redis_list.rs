//! The Redis back end, on the server that `LEVERET_TEST_REDIS_URL` names. Each test has its own key.

use leveret_deque::{Deque, Error, RedisDeque, conformance};
use redis::{Client, Connection, cmd};

fn url() -> String {
    std::env::var("LEVERET_TEST_REDIS_URL")
        .expect("set LEVERET_TEST_REDIS_URL to a Redis server that these tests may write to")
}

fn new_key() -> String {
    format!("leveret-test:{:016x}", fastrand::u64(..))
}

fn other_client() -> Connection {
    Client::open(url()).unwrap().get_connection().unwrap()
}

#[test]
fn redis_conforms() {
    conformance::check(&mut RedisDeque::connect(&url(), new_key()).unwrap());
}

#[test]
fn the_front_is_the_left_of_a_list_that_others_share() {
    let key = new_key();
    cmd("RPUSH").arg(&key).arg("left").arg("right").exec(&mut other_client()).unwrap();
    let mut deque = RedisDeque::connect(&url(), &key).unwrap();
    assert_eq!(deque.pop_front().unwrap(), b"left");
    assert_eq!(RedisDeque::connect(&url(), &key).unwrap().pop_front().unwrap(), b"right");
    assert!(deque.is_empty().unwrap());
}

#[test]
fn a_key_of_another_type_is_an_error_and_is_left_alone() {
    let (key, mut other) = (new_key(), other_client());
    let mut deque = RedisDeque::connect(&url(), &key).unwrap();
    cmd("SET").arg(&key).arg("text").exec(&mut other).unwrap();
    assert!(matches!(RedisDeque::connect(&url(), &key), Err(Error::Redis(_))));
    assert!(matches!(deque.get(0), Err(Error::Redis(_))));
    assert!(matches!(deque.clear(), Err(Error::Redis(_))));
    assert_eq!(cmd("GETDEL").arg(&key).query::<String>(&mut other).unwrap(), "text");

    // On a new connection, since each error drops the old one.
    deque.push_back(b"again").unwrap();
    assert_eq!(deque.pop_back().unwrap(), b"again");
}
