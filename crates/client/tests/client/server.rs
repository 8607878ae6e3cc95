//! The server: this test binary, run again with only [`serve`] picked.

use std::io::{self, BufRead, BufReader};
use std::net::SocketAddr;
use std::process::{Child, Command, Stdio};
use std::{env, future, process, thread};

use clap::{Args, FromArgMatches};
use leveret_server::Config;
use tempfile::TempDir;
use tokio::net::TcpSocket;

const ADDRESS: &str = "LEVERET_TEST_ADDRESS";
const DIRECTORY: &str = "LEVERET_TEST_DIRECTORY";
const READY: &str = "the server is ready";

#[tokio::test]
#[ignore = "not a test: the other tests run it as their server"]
async fn serve() {
    let (Ok(address), Ok(directory)) = (env::var(ADDRESS), env::var(DIRECTORY)) else { return };
    // The pipe ends with the parent, however that dies.
    thread::spawn(|| process::exit(io::stdin().lines().count() as i32));
    let arguments = ["", "--data-dir", &directory, "--amqp", &address, "--http", "127.0.0.1:0"];
    let matches = Config::augment_args(clap::Command::new("")).get_matches_from(arguments);
    let config = Config::from_arg_matches(&matches).unwrap();
    let (server, _) = leveret_server::Server::start(config).await.unwrap();
    println!("{READY}");
    server.run(future::pending()).await.unwrap();
}

pub struct Server {
    pub address: SocketAddr,
    directory: TempDir,
    child: Option<Child>,
    /// Bound but not listening. Nobody else is given the port while the server is down.
    _reservation: TcpSocket,
}

impl Server {
    pub fn down() -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        socket.set_reuseaddr(true).unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let (address, directory) = (socket.local_addr().unwrap(), tempfile::tempdir().unwrap());
        Self { address, directory, child: None, _reservation: socket }
    }

    pub fn up() -> Self {
        let mut server = Self::down();
        server.start();
        server
    }

    pub fn start(&mut self) {
        let mut command = Command::new(env::current_exe().unwrap());
        command.args(["server::serve", "--exact", "--ignored", "--nocapture"]);
        command.env(ADDRESS, self.address.to_string()).env(DIRECTORY, self.directory.path());
        let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let output = BufReader::new(self.child.insert(child).stdout.as_mut().unwrap());
        assert!(output.lines().any(|line| line.unwrap().contains(READY)), "the server ended");
    }

    /// As `kill -9` does.
    pub fn kill(&mut self) {
        if let Some(mut child) = self.child.take() {
            child.kill().unwrap();
            child.wait().unwrap();
        }
    }

    /// Starts again with nothing declared.
    pub fn replace(&mut self) {
        self.kill();
        self.directory = tempfile::tempdir().unwrap();
        self.start();
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
    }
}
