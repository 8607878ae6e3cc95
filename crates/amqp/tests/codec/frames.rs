//! Framing, and the protocol's constants.

use amq_protocol::frame::{AMQPFrame, ProtocolVersion};
use amq_protocol::protocol::{AMQPHardError, AMQPSoftError};
use leveret_amqp::codec::{
    Frame, FrameError, FrameKind, HEARTBEAT_FRAME, PROTOCOL_HEADER, ReplyCode,
};

use crate::{assert_same_frame, whole_frame};

const BODY: &[u8] = b"\x03\x01\x02\0\0\0\x03abc\xce";

#[test]
fn a_frame_is_taken_only_once_it_is_whole() {
    for length in 0..BODY.len() {
        assert_eq!(Frame::parse(&BODY[..length], 3), Ok(None));
    }
    let frame = Frame { kind: FrameKind::Body, channel: 0x0102, payload: b"abc" };
    assert_eq!(Frame::parse(&BODY.repeat(2), 3), Ok(Some((frame, BODY.len()))));
}

#[test]
fn seven_bytes_are_enough_to_refuse_a_frame() {
    let too_large = FrameError::TooLarge { payload_bytes: 3, frame_max: 2 };
    assert_eq!(Frame::parse(&BODY[..7], 2), Err(too_large));
    assert_eq!(Frame::parse(b"\x09\0\0\0\0\0\x01", 2), Err(FrameError::UnknownKind(9)));
    assert_eq!(Frame::parse(b"\x08\0\0\0\0\0\x01", 2), Err(FrameError::HeartbeatPayload));
}

#[test]
fn the_end_octet_is_checked() {
    assert_eq!(Frame::parse(b"\x03\0\x01\0\0\0\x01ab", 8), Err(FrameError::BadEnd(b'b')));
}

#[test]
fn constants_agree() {
    assert_same_frame(&PROTOCOL_HEADER, &AMQPFrame::ProtocolHeader(ProtocolVersion::amqp_0_9_1()));
    assert_same_frame(&HEARTBEAT_FRAME, &AMQPFrame::Heartbeat);
    assert_eq!(whole_frame(&HEARTBEAT_FRAME).kind, FrameKind::Heartbeat);
}

#[test]
fn reply_codes_agree() {
    for number in 201..600 {
        let hard = AMQPHardError::from_id(number).map(|code| (format!("{code:?}"), true));
        let soft = AMQPSoftError::from_id(number).map(|code| (format!("{code:?}"), false));
        let ours = ReplyCode::from_number(number).map(|code| {
            assert_eq!(code.number(), number);
            (code.name().replace('_', ""), code.closes_connection())
        });
        assert_eq!(ours, hard.or(soft));
    }
}
