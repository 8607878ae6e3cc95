//! The frames that carry a message after its method: one header, then the body in pieces.
//!
//! Properties pass through as bytes; [`leveret::fields::Properties`] validates them.

use leveret::fields::{DecodeError, Decoder, Encode};

use super::frame::{FRAME_END, FrameKind, put_frame, put_kind_and_channel};

/// The id of the basic class, the only one whose methods carry content.
pub const BASIC_CLASS: u16 = 60;

/// The payload of a header frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ContentHeader<'a> {
    /// The class of the method before it.
    pub class: u16,
    /// The bytes in all the body frames that follow.
    pub body_size: u64,
    /// Everything from the property flags on.
    pub properties: &'a [u8],
}

impl<'a> ContentHeader<'a> {
    /// Reads a header frame's payload. The unused weight field is ignored.
    #[inline]
    pub fn decode(payload: &'a [u8]) -> Result<Self, DecodeError> {
        let mut decoder = Decoder::new(payload);
        let class = decoder.u16()?;
        let _weight = decoder.u16()?;
        Ok(Self { class, body_size: decoder.u64()?, properties: decoder.rest() })
    }

    /// Appends a whole header frame.
    #[inline]
    pub fn encode_frame(&self, channel: u16, output: &mut Vec<u8>) {
        put_frame(FrameKind::Header, channel, output, |output| {
            output.put_u16(self.class);
            output.put_u16(0);
            output.put_u64(self.body_size);
            output.extend_from_slice(self.properties);
        });
    }
}

/// Appends the start of a body frame, so that its payload can be sent from where it lies.
#[inline]
pub fn encode_body_start(channel: u16, payload_bytes: u32, output: &mut Vec<u8>) {
    put_kind_and_channel(FrameKind::Body, channel, output);
    output.put_u32(payload_bytes);
}

/// Appends what follows the payload that [`encode_body_start`] announced.
#[inline]
pub fn encode_body_end(output: &mut Vec<u8>) {
    output.put_u8(FRAME_END);
}
