//! The broker under trial, as a child process.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;

use super::TrialError;
use crate::client::{Endpoint, STALL_LIMIT};

/// Killed when dropped.
pub struct Broker {
    pub endpoint: Endpoint,
    process: Process,
}

impl Broker {
    /// Starts the broker on free ports, and waits until it listens.
    pub fn start(binary: &Path, data_directory: &Path) -> Result<Self, TrialError> {
        let mut child = Command::new(binary)
            .args(["serve", "--data-dir"])
            .arg(data_directory)
            .args(["--amqp", "127.0.0.1:0", "--http", "127.0.0.1:0"])
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .spawn()
            .map_err(|error| TrialError::Spawn(binary.display().to_string(), error))?;
        let output = BufReader::new(child.stdout.take().expect("standard output is piped"));
        let process = Process(child);

        let (sender, receiver) = mpsc::channel();
        // Reads to the end, so that the broker never blocks on a full pipe.
        thread::spawn(move || {
            for line in output.lines().map_while(Result::ok) {
                if let Some(address) = line.strip_prefix("AMQP listening on ") {
                    let _ = sender.send(Endpoint::guest(address.trim()));
                }
            }
        });
        match receiver.recv_timeout(STALL_LIMIT) {
            Ok(endpoint) => Ok(Self { endpoint, process }),
            Err(RecvTimeoutError::Timeout) => Err(TrialError::NotListening("hung")),
            Err(RecvTimeoutError::Disconnected) => Err(TrialError::NotListening("exited")),
        }
    }

    /// Sends SIGKILL without waiting. A sync in progress goes on, but never returns to the broker.
    pub fn kill(&mut self) {
        self.process.kill();
    }
}

struct Process(Child);

impl Process {
    fn kill(&mut self) {
        // It may have exited already, which is as good.
        let _ = self.0.kill();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        let _ = self.0.wait();
    }
}
