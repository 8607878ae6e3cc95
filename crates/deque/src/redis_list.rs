//! The back end on a Redis list, whose left end is the front.
//!
//! - Each operation is one command or one transaction, so programs can share a list.
//! - A command is never sent twice, since it may have taken effect.
//! - A connection is not used after an error, or a late reply could answer the wrong command.

use std::fmt;
use std::time::Duration;

use redis::{Client, Connection, FromRedisValue, RedisResult, cmd};

use crate::deque::{Deque, End};
use crate::error::Error;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

/// A deque in a Redis list. It is as durable as that server is set up to be.
///
/// If the connection breaks after the server has run a pop, that item is lost with the reply.
///
/// ```no_run
/// use leveret_deque::{Deque, RedisDeque};
///
/// let mut deque = RedisDeque::connect("redis://127.0.0.1:6379", "jobs")?;
/// deque.push_back(b"job")?;
/// # Ok::<(), leveret_deque::Error>(())
/// ```
pub struct RedisDeque {
    client: Client,
    key: String,
    timeout: Duration,
    connection: Option<Connection>,
}

impl RedisDeque {
    /// Connects to `redis://[user:password@]host[:port][/database]` or `redis+unix:///path`, and
    /// uses the list at `key` as it is. It waits up to 10 seconds for the server, each time.
    pub fn connect(url: &str, key: impl Into<String>) -> Result<Self, Error> {
        Self::connect_with_timeout(url, key, DEFAULT_TIMEOUT)
    }

    /// Like [`Self::connect`], with another limit on each connect, read and write.
    pub fn connect_with_timeout(
        url: &str,
        key: impl Into<String>,
        timeout: Duration,
    ) -> Result<Self, Error> {
        let mut deque =
            Self { client: Client::open(url)?, key: key.into(), timeout, connection: None };
        // This also fails if the key holds something other than a list.
        deque.len()?;
        Ok(deque)
    }

    fn command(&self, name: &str) -> redis::Cmd {
        let mut command = cmd(name);
        command.arg(&self.key);
        command
    }

    fn query<T: FromRedisValue>(&mut self, command: &redis::Cmd) -> Result<T, Error> {
        self.with_connection(|connection| command.query(connection))
    }

    fn with_connection<T>(
        &mut self,
        run: impl FnOnce(&mut Connection) -> RedisResult<T>,
    ) -> Result<T, Error> {
        let mut connection = self.connection.take().map_or_else(|| self.dial(), Ok)?;
        let reply = run(&mut connection)?;
        self.connection = Some(connection);
        Ok(reply)
    }

    fn dial(&self) -> RedisResult<Connection> {
        let connection = self.client.get_connection_with_timeout(self.timeout)?;
        connection.set_read_timeout(Some(self.timeout))?;
        connection.set_write_timeout(Some(self.timeout))?;
        Ok(connection)
    }
}

impl Deque for RedisDeque {
    fn push(&mut self, end: End, items: &[&[u8]]) -> Result<(), Error> {
        if items.is_empty() {
            return Ok(());
        }
        self.query(self.command(if end == End::Front { "LPUSH" } else { "RPUSH" }).arg(items))
    }

    fn pop(&mut self, end: End) -> Result<Vec<u8>, Error> {
        let command = self.command(if end == End::Front { "LPOP" } else { "RPOP" });
        self.query::<Option<_>>(&command)?.ok_or(Error::Empty)
    }

    fn get(&mut self, index: u64) -> Result<Vec<u8>, Error> {
        // Redis takes a signed index, and counts a negative one from the back.
        let signed = i64::try_from(index).unwrap_or(i64::MAX);
        let mut transaction = redis::pipe();
        transaction.atomic().cmd("LINDEX").arg(&self.key).arg(signed).cmd("LLEN").arg(&self.key);
        let (item, length): (Option<_>, _) = self.with_connection(|it| transaction.query(it))?;
        item.ok_or(Error::OutOfRange { index, length })
    }

    fn list(&mut self) -> Result<Vec<Vec<u8>>, Error> {
        self.query(self.command("LRANGE").arg(0).arg(-1))
    }

    fn len(&mut self) -> Result<u64, Error> {
        self.query(&self.command("LLEN"))
    }

    fn clear(&mut self) -> Result<(), Error> {
        // An empty range. Unlike `DEL`, this spares a key that is not a list.
        self.query(self.command("LTRIM").arg(1).arg(0))
    }
}

/// Leaves out the client, which holds the password.
impl fmt::Debug for RedisDeque {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("RedisDeque").field("key", &self.key).finish_non_exhaustive()
    }
}
