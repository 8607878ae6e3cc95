//! The one place that calls `bincode`. Its settings are part of the format.

use bincode::config::{self, Config};
use leveret_log::MAX_RECORD_BYTES;
use serde::Serialize;
use serde::de::DeserializeOwned;

fn settings() -> impl Config {
    config::standard()
        .with_little_endian()
        .with_variable_int_encoding()
        .with_limit::<MAX_RECORD_BYTES>()
}

/// Appends the encoding of `value` to `output`.
///
/// # Panics
/// If the value's `Serialize` fails, which the derived ones never do.
pub fn encode(value: &impl Serialize, output: &mut Vec<u8>) {
    bincode::serde::encode_into_std_write(value, output, settings()).expect("the value encodes");
}

/// Takes one value off the front of `input`.
pub fn decode<T: DeserializeOwned>(input: &mut &[u8]) -> Option<T> {
    let (value, length) = bincode::serde::decode_from_slice(input, settings()).ok()?;
    *input = &input[length..];
    Some(value)
}
