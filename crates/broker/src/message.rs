//! A message as it is published and as the log holds it.

use std::cmp;
use std::time::{Duration, SystemTime};

use leveret_log::Location;
use leveret_store::{QueueId, Store};

use crate::death::Origin;
use crate::error::Refusal;
use crate::fields::{Decoder, Properties, SHORT_STRING_BYTES_MAX, TableView};

/// A message, borrowed from a socket's buffer or from the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MessageView<'a> {
    /// The exchange that it was sent to. The default exchange's name is empty.
    pub exchange: &'a [u8],
    /// Its routing key.
    pub routing_key: &'a [u8],
    /// Its encoded [`Properties`], exactly as they were sent.
    pub properties: &'a [u8],
    /// Its body.
    pub body: &'a [u8],
}

/// The first byte of a stored message is its origin's place in this list.
const ORIGINS: [Origin; 3] = [Origin::Published, Origin::DeadLettered, Origin::Rerouted];

impl<'a> MessageView<'a> {
    /// Its properties, parsed. Those of a message that a broker has accepted always parse.
    pub fn parsed_properties(&self) -> Properties<'a> {
        Properties::parse(self.properties).unwrap_or_default()
    }

    /// Its headers.
    pub fn headers(&self) -> TableView<'a> {
        self.parsed_properties().headers.unwrap_or_default()
    }

    /// Its priority, which is 0 unless it was given one.
    pub fn priority(&self) -> u8 {
        self.parsed_properties().priority.unwrap_or(0)
    }

    /// The timestamp that it was given, in whole seconds.
    pub fn timestamp(&self) -> Option<SystemTime> {
        SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(self.parsed_properties().timestamp?))
    }

    /// Reads the record at a [`Delivery`](crate::engine::Delivery)'s location.
    #[inline]
    pub fn from_record(record: &'a [u8]) -> Option<Self> {
        Some(Self::with_origin(record)?.0)
    }

    #[inline]
    pub(crate) fn with_origin(record: &'a [u8]) -> Option<(Self, Origin)> {
        let mut decoder = Decoder::new(record);
        let origin = *ORIGINS.get(usize::from(decoder.u8().ok()?))?;
        let (exchange, routing_key) = (decoder.short_string().ok()?, decoder.short_string().ok()?);
        let properties = decoder.long_string().ok()?;
        Some((Self { exchange, routing_key, properties, body: decoder.rest() }, origin))
    }

    #[inline]
    pub(crate) fn write(
        &self,
        origin: Origin,
        store: &mut Store,
    ) -> Result<Location, leveret_store::Error> {
        let origin = ORIGINS.iter().position(|it| *it == origin).unwrap_or_default();
        store.write_body(&[
            &[origin as u8, self.exchange.len() as u8],
            self.exchange,
            &[self.routing_key.len() as u8],
            self.routing_key,
            &(self.properties.len() as u32).to_be_bytes(),
            self.properties,
            self.body,
        ])
    }
}

/// A message that has been checked, and whose properties have been read, ready to be published.
/// Making one needs no engine, so it happens outside the lock.
#[derive(Clone, Copy, Debug)]
pub struct Publication<'a> {
    pub(crate) message: MessageView<'a>,
    pub(crate) headers: Option<TableView<'a>>,
    pub(crate) ttl: Option<Duration>,
    pub(crate) is_persistent: bool,
    pub(crate) priority: u8,
    /// How long it stays hidden. Its time to live starts after that.
    pub(crate) delay: Option<Duration>,
    /// The one queue that it goes to, whatever its exchange and routing key are.
    pub(crate) queue: Option<QueueId>,
}

impl<'a> Publication<'a> {
    /// Checks `message`.
    #[inline]
    pub fn new(message: MessageView<'a>) -> Result<Self, Refusal> {
        check_length(cmp::max_by_key(message.exchange, message.routing_key, |name| name.len()))?;
        let properties =
            Properties::parse(message.properties).map_err(Refusal::MalformedProperties)?;
        let ttl = properties.expiration.map(parse_expiration).transpose()?;
        Ok(Self {
            message,
            headers: properties.headers,
            ttl,
            is_persistent: properties.is_persistent(),
            priority: properties.priority.unwrap_or(0),
            delay: None,
            queue: None,
        })
    }

    /// The message.
    pub fn message(&self) -> &MessageView<'a> {
        &self.message
    }
}

/// Refuses a name or a key that the wire and the log could not hold.
#[inline]
pub(crate) fn check_length(name: impl AsRef<[u8]>) -> Result<(), Refusal> {
    let length = name.as_ref().len();
    if length > SHORT_STRING_BYTES_MAX { Err(Refusal::NameTooLong(length)) } else { Ok(()) }
}

fn parse_expiration(text: &[u8]) -> Result<Duration, Refusal> {
    // Through a signed type, because RabbitMQ takes `-0`.
    let number = str::from_utf8(text).ok().and_then(|text| text.parse::<i128>().ok());
    let milliseconds = number.and_then(|number| u64::try_from(number).ok());
    let invalid = || Refusal::InvalidExpiration(String::from_utf8_lossy(text).into_owned());
    milliseconds.map(Duration::from_millis).ok_or_else(invalid)
}
