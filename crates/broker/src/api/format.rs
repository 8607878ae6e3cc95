//! How a typed queue turns values into bodies.

use std::error::Error as StdError;

use leveret_store::codec;
use serde::Serialize;
use serde::de::DeserializeOwned;

type Cause = Box<dyn StdError + Send + Sync>;

/// An encoding for a [`TypedQueue`](super::TypedQueue).
pub trait Format {
    /// The media type that messages are sent with, for AMQP consumers.
    const CONTENT_TYPE: &'static str;

    /// Turns a value into a body.
    fn encode<T: Serialize>(value: &T) -> Result<Vec<u8>, Cause>;

    /// Turns a whole body into a value.
    fn decode<T: DeserializeOwned>(body: &[u8]) -> Result<T, Cause>;
}

/// JSON. Queued messages still decode after their type gains an `Option` or a `#[serde(default)]`
/// field, or loses a field.
#[derive(Clone, Copy, Debug)]
pub struct Json;

impl Format for Json {
    const CONTENT_TYPE: &'static str = "application/json";

    fn encode<T: Serialize>(value: &T) -> Result<Vec<u8>, Cause> {
        Ok(serde_json::to_vec(value)?)
    }

    fn decode<T: DeserializeOwned>(body: &[u8]) -> Result<T, Cause> {
        Ok(serde_json::from_slice(body)?)
    }
}

/// bincode 2, in its standard configuration. It is smaller and faster than JSON, but queued
/// messages no longer decode once their type's fields change.
#[derive(Clone, Copy, Debug)]
pub struct Bincode;

impl Format for Bincode {
    const CONTENT_TYPE: &'static str = "application/x-bincode";

    fn encode<T: Serialize>(value: &T) -> Result<Vec<u8>, Cause> {
        let mut body = Vec::new();
        codec::try_encode(value, &mut body)?;
        Ok(body)
    }

    fn decode<T: DeserializeOwned>(mut body: &[u8]) -> Result<T, Cause> {
        let value = codec::try_decode(&mut body)?;
        if body.is_empty() {
            Ok(value)
        } else {
            Err(format!("{} bytes are left over", body.len()).into())
        }
    }
}
