//! The frame envelope: encoding through `amq-protocol`, and finding frames in received bytes.

use amq_protocol::frame::{AMQPFrame, FRAME_HEADER_SIZE, FRAME_OVERHEAD, gen_frame};
use amq_protocol::protocol::{AMQPClass, constants};

use super::ClientError;

/// The one channel that a connection opens.
pub const CHANNEL: u16 = 1;

/// The largest frame that the client agrees to, which is RabbitMQ's default.
pub const FRAME_MAX_BYTES: usize = 128 * 1024;

pub fn encode(frame: &AMQPFrame) -> Result<Vec<u8>, ClientError> {
    Ok(gen_frame(frame)(Vec::new().into())?.write)
}

pub fn encode_method(method: AMQPClass) -> Result<Vec<u8>, ClientError> {
    let channel = if matches!(method, AMQPClass::Connection(_)) { 0 } else { CHANNEL };
    encode(&AMQPFrame::Method(channel, method))
}

/// A frame that still lies in the receive buffer.
pub struct Frame<'a> {
    pub kind: u8,
    pub payload: &'a [u8],
}

/// Takes the next frame off the front of `bytes`, if all of it is there. Skips heartbeats.
#[inline]
pub fn take<'a>(bytes: &mut &'a [u8]) -> Result<Option<Frame<'a>>, ClientError> {
    while let Some((&[kind, _, _, size @ ..], rest)) =
        bytes.split_first_chunk::<FRAME_HEADER_SIZE>()
    {
        let size = u32::from_be_bytes(size) as usize;
        if size > FRAME_MAX_BYTES - FRAME_OVERHEAD {
            return Err(ClientError::Malformed("frame size"));
        }
        let Some((payload, [end, rest @ ..])) = rest.split_at_checked(size) else { break };
        if *end != constants::FRAME_END {
            return Err(ClientError::Malformed("frame end"));
        }
        *bytes = rest;
        if kind != constants::FRAME_HEARTBEAT {
            return Ok(Some(Frame { kind, payload }));
        }
    }
    Ok(None)
}
