//! The `leveret` command.

use std::error::Error;
use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;
use leveret::Recovery;
use leveret_server::{Config, Server};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};

/// A durable, log-structured message queue that speaks AMQP 0-9-1
#[derive(Parser)]
#[command(name = "leveret", version)]
enum Command {
    /// Run the broker
    Serve(Config),
}

fn main() -> ExitCode {
    let Command::Serve(config) = Command::parse();
    tracing_subscriber::fmt()
        .with_writer(io::stderr)
        .with_target(false)
        .log_internal_errors(false)
        .init();
    // Each connection takes a descriptor. If the limit cannot be raised, the old one will do.
    let maximum = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
    match serve(config) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("leveret: {error}");
            ExitCode::FAILURE
        }
    }
}

#[tokio::main]
async fn serve(config: Config) -> Result<(), Box<dyn Error>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let (server, recovery) = Server::start(config).await?;
    report(&recovery);
    // Nobody may be reading standard output, and that is no reason to stop.
    let (amqp, http) = (server.amqp_address(), server.http_address());
    let _ = writeln!(io::stdout(), "AMQP listening on {amqp}\nHTTP listening on {http}");
    let shutdown = async {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    };
    server.run(shutdown).await?;
    tracing::info!("closed cleanly");
    Ok(())
}

fn report(recovery: &Recovery) {
    if recovery.was_unclean {
        tracing::warn!(
            "the last run did not close; replayed {} commits",
            recovery.replayed_commits
        );
    }
    if let Some(torn) = &recovery.torn_tail {
        let (file, copy) = (torn.file.display(), torn.copy.display());
        tracing::warn!("cut {} unsynced bytes off {file}; a copy is in {copy}", torn.length);
    }
    recovery.damage.iter().for_each(|damage| tracing::error!("{damage}"));
}
