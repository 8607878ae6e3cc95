//! An inbox for each user, created on first use.

use leveret::{Broker, Error};

fn main() -> Result<(), Error> {
    let broker = Broker::temporary()?;
    broker.send(("inbox", "ann"), "your order has shipped")?;
    broker.send(("inbox", "ann"), "your order has arrived")?;
    broker.send(("inbox", "bob"), "welcome")?;

    for queue in broker.queues()? {
        for message in broker.drain(&queue)? {
            let user = queue.key().unwrap_or_default();
            println!("{user}: {}", String::from_utf8_lossy(message.body()));
        }
        broker.delete_queue(&queue)?;
    }
    broker.shutdown()
}
