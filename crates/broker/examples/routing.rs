//! A topic exchange feeds a priority queue, whose messages two callbacks take in turn.

use leveret::{Broker, Error, ExchangeKind, Message, Order, QueueOptions};

fn main() -> Result<(), Error> {
    let broker = Broker::temporary()?;
    let alerts = broker.exchange("alerts", ExchangeKind::Topic)?;
    let pages = broker.queue_with("pages", QueueOptions::new().order(Order::priority(9)))?;
    alerts.bind(&pages, "production.#")?;

    for (key, priority) in [("production.disk", 1), ("staging.disk", 9), ("production.down", 9)] {
        alerts.publish(Message::new("look at this").routing_key(key).priority(priority))?;
    }
    for team in ["day", "night"] {
        let on_call = broker.callback(team, move |_, alert| {
            println!("the {team} team takes {}", alert.routing_key());
            Ok(())
        })?;
        pages.subscribe(&on_call)?;
    }
    for key in ["production.slow", "production.fine"] {
        alerts.publish(Message::new("look at this").routing_key(key))?;
    }
    pages.close()?;
    broker.shutdown()
}
