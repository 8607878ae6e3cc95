//! Content headers, properties and bodies.

use amq_protocol::frame::{AMQPContentHeader, AMQPFrame};
use amq_protocol::protocol::BasicProperties;
use leveret::fields::Properties;
use leveret_amqp::codec::{
    BASIC_CLASS, ContentHeader, Frame, FrameKind, encode_body_end, encode_body_start,
};
use proptest::prelude::*;

use crate::pool::{Draw, Pool, pool};
use crate::{assert_same_frame, whole_frame};

pub fn properties(pool: &Pool) -> (Properties<'_>, BasicProperties) {
    let (mut ours, mut theirs) = (Properties::default(), BasicProperties::default());
    macro_rules! maybe_set {
        ($($name:ident $setter:ident,)*) => {$(
            if pool.flip() {
                let value = pool.draw();
                ours.$name = Some(value.0);
                theirs = theirs.$setter(value.1);
            }
        )*};
    }
    maybe_set! {
        content_type with_content_type, content_encoding with_content_encoding,
        headers with_headers, delivery_mode with_delivery_mode, priority with_priority,
        correlation_id with_correlation_id, reply_to with_reply_to, expiration with_expiration,
        message_id with_message_id, timestamp with_timestamp, kind with_type,
        user_id with_user_id, app_id with_app_id, cluster_id with_cluster_id,
    }
    (ours, theirs)
}

proptest! {
    #![proptest_config(crate::seeded(256))]

    #[test]
    fn headers_agree(pool in pool(), channel in 1..=u16::MAX, body_size: u64) {
        let (ours, theirs) = properties(&pool);
        let (mut encoded, mut bytes) = (Vec::new(), Vec::new());
        ours.encode(&mut encoded);
        let header = ContentHeader { class: BASIC_CLASS, body_size, properties: &encoded };
        header.encode_frame(channel, &mut bytes);

        let theirs = AMQPContentHeader { class_id: 60, body_size, properties: theirs };
        assert_same_frame(&bytes, &AMQPFrame::Header(channel, theirs));
        let frame = whole_frame(&bytes);
        prop_assert_eq!(frame.kind, FrameKind::Header);
        prop_assert_eq!(ContentHeader::decode(frame.payload), Ok(header));
        prop_assert_eq!(Properties::parse(&encoded), Ok(ours));
    }

    #[test]
    fn bodies_agree(channel in 1..=u16::MAX, payload: Vec<u8>) {
        let (mut whole, mut in_parts) = (Vec::new(), Vec::new());
        let frame = Frame { kind: FrameKind::Body, channel, payload: &payload };
        frame.encode(&mut whole);
        encode_body_start(channel, payload.len() as u32, &mut in_parts);
        in_parts.extend_from_slice(&payload);
        encode_body_end(&mut in_parts);

        prop_assert_eq!(&in_parts, &whole);
        prop_assert_eq!(whole_frame(&whole), frame);
        assert_same_frame(&whole, &AMQPFrame::Body(channel, payload));
    }
}
