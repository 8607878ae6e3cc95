//! AMQP 0-9-1 frames and methods, with RabbitMQ's extensions.
//!
//! - Decoding borrows from its input and allocates nothing. No input panics.
//! - Encoding appends to a buffer, and always appends a well-formed frame: a string too long for
//!   its field is cut. Keeping a frame within the peer's `frame_max` is up to the caller.
//! - Tables and properties are those of [`leveret::fields`].
//!
//! ```
//! use leveret_amqp::codec::{Frame, Method};
//!
//! let ack = Method::BasicAck { delivery_tag: 7, multiple: true };
//! let mut bytes = Vec::new();
//! ack.encode_frame(1, &mut bytes);
//!
//! let (frame, length) = Frame::parse(&bytes, 4096)?.expect("the frame is whole");
//! assert_eq!((frame.channel, length), (1, bytes.len()));
//! assert_eq!(Method::decode(frame.payload)?, ack);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod arguments;
mod content;
mod declare;
mod frame;
mod method;
mod method_id;
mod reply_code;

pub use content::{BASIC_CLASS, ContentHeader, encode_body_end, encode_body_start};
pub use frame::{
    FRAME_END, FRAME_HEADER_BYTES, FRAME_OVERHEAD_BYTES, Frame, FrameError, FrameKind,
    HEARTBEAT_FRAME, PROTOCOL_HEADER,
};
pub use method::Method;
pub use method_id::{MethodError, MethodId};
pub use reply_code::ReplyCode;
