//! Running `leveret serve`.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek};
use std::net::SocketAddr;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use super::{Client, PATIENCE};

/// A child that is killed when this is dropped.
pub struct Process {
    child: Child,
    log: File,
}

impl Process {
    pub const ANY_PORT: &str = "127.0.0.1:0";

    pub fn spawn(directory: &Path, amqp: &str, http: &str) -> Self {
        let log = tempfile::tempfile().unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_leveret"));
        command.args(["serve", "--amqp", amqp, "--http", http, "--data-dir"]).arg(directory);
        command.stdout(Stdio::piped()).stderr(log.try_clone().unwrap());
        Self { child: command.spawn().unwrap(), log }
    }

    pub fn id(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    /// Waits for it to end, and returns how it did and what it logged.
    pub fn wait(&mut self) -> (ExitStatus, String) {
        let start = Instant::now();
        while self.child.try_wait().unwrap().is_none() {
            assert!(start.elapsed() < PATIENCE, "the broker does not end");
            std::thread::sleep(Duration::from_millis(5));
        }
        self.log.rewind().unwrap();
        (self.child.wait().unwrap(), io::read_to_string(&self.log).unwrap())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // It may have ended already.
        let _ = self.child.kill();
        let (_, log) = self.wait();
        if std::thread::panicking() {
            eprintln!("the broker's log:\n{log}");
        }
    }
}

/// A broker that is listening.
pub struct Broker {
    pub process: Process,
    pub amqp: SocketAddr,
    pub http: SocketAddr,
    pub directory: TempDir,
}

impl Broker {
    pub fn start() -> Self {
        Self::start_in(tempfile::tempdir().unwrap())
    }

    fn start_in(directory: TempDir) -> Self {
        let mut process = Process::spawn(directory.path(), Process::ANY_PORT, Process::ANY_PORT);
        let mut lines = BufReader::new(process.child.stdout.take().unwrap()).lines();
        let [amqp, http] = ["AMQP listening on ", "HTTP listening on "].map(|prefix| {
            let line = lines.next().expect("the broker starts").unwrap();
            line.strip_prefix(prefix).expect(&line).parse().unwrap()
        });
        Self { process, amqp, http, directory }
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(self.process.id(), signal).unwrap();
    }

    /// Closes it cleanly, and returns what it logged.
    pub fn stop(&mut self) -> String {
        self.signal(Signal::TERM);
        let (status, log) = self.process.wait();
        assert!(status.success(), "{status}");
        log
    }

    /// Kills it if it is running, and starts another on its directory.
    pub fn restart(self) -> Self {
        drop(self.process);
        Self::start_in(self.directory)
    }

    pub async fn connect(&self) -> Client {
        Client::connect(self.amqp).await
    }
}
