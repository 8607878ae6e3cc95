//! Sends five orders, and bills them. The third fails once, and comes back a second later.
//!
//! `cargo run -p leveret-client --example client -- amqp://127.0.0.1:5672`
//!
//! It waits for the broker, so the two can be started in either order.

use std::time::Duration;

use leveret_client::{Broker, Consumer, Exchange, ExchangeKind, Message, Producer, Queue};
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

#[derive(Serialize, Deserialize)]
struct Order {
    number: u32,
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let url = std::env::args().nth(1).ok_or("give the broker's URL, such as amqp://127.0.0.1")?;
    let broker = Broker::new(&url)?;
    let orders = Exchange::new("example.orders", ExchangeKind::Topic);
    let billing = Queue::new("example.billing", "order.*");

    println!("sending to {broker}");
    let producer = Producer::builder(&broker, &orders, "shop").declare(&billing).start()?;
    for number in 1..=5 {
        producer.send("order.placed", &Order { number }).await?;
    }
    producer.close(Duration::from_secs(10)).await?;

    let (done, mut billed) = (Notify::new(), 0);
    let bill = async |order: Message<Order>| {
        if order.body.number == 3 && order.failure_count == 0 {
            return Err("the bank is not answering".into());
        }
        println!("billed order {} after {} failures", order.body.number, order.failure_count);
        billed += 1;
        if billed == 5 {
            done.notify_one();
        }
        Ok(())
    };
    Ok(Consumer::new(&broker, &orders, &billing).run_until(done.notified(), bill).await?)
}
