//! A program that serves its own queues over AMQP: a client publishes, and the library receives.

use lapin::{Connection, ConnectionProperties};
use leveret::Broker;
use leveret_server::AmqpListener;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let broker = Broker::temporary()?;
    let jobs = broker.queue("jobs")?;
    let listener = AmqpListener::start(&broker, "127.0.0.1:0")?;

    let client = Connection::connect(&listener.url(), ConnectionProperties::default()).await?;
    let (channel, options, properties) =
        (client.create_channel().await?, Default::default(), Default::default());
    channel.basic_publish("".into(), "jobs".into(), options, b"over AMQP", properties).await?;
    client.close(200, "done".into()).await?;

    let job = jobs.recv()?;
    println!("{}", String::from_utf8_lossy(job.body()));
    Ok(job.ack()?)
}
