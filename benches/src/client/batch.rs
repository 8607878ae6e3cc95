//! A write buffer of pre-encoded publishes, patched in place for each write.

use amq_protocol::frame::{AMQPContentHeader, AMQPFrame, FRAME_HEADER_SIZE, FRAME_OVERHEAD};
use amq_protocol::protocol::{AMQPClass, basic};

use super::ClientError;
use super::frame::{CHANNEL, encode, encode_method};
use crate::message::{ID_BYTES, MessageId, Pattern};

const WRITE_BYTES: usize = 256 * 1024;

/// What one publisher sends.
pub struct Publication<'a> {
    pub publisher: u16,
    pub exchange: &'a str,
    /// Used in turn, by sequence number. All have the same length.
    pub routing_keys: &'a [String],
    pub body_bytes: usize,
    pub persistent: bool,
    /// The most messages that may wait for a confirm.
    pub in_flight: usize,
    pub pattern: &'a Pattern,
}

pub struct Batch<'a> {
    publisher: u16,
    pattern: &'a Pattern,
    /// One `basic.publish` frame for each routing key.
    methods: Vec<Vec<u8>>,
    /// Equal slots, each holding the frames of one message.
    slots: Vec<u8>,
    slot_bytes: usize,
    body_frames_offset: usize,
    frame_max_bytes: usize,
}

impl<'a> Batch<'a> {
    pub fn new(publication: &Publication<'a>, frame_max_bytes: usize) -> Result<Self, ClientError> {
        let &Publication { publisher, exchange, body_bytes, pattern, .. } = publication;
        let encode_publish = |key: &String| {
            encode_method(AMQPClass::Basic(basic::AMQPMethod::Publish(basic::Publish {
                exchange: exchange.into(),
                routing_key: key.as_str().into(),
                ..Default::default()
            })))
        };
        let methods: Vec<_> =
            publication.routing_keys.iter().map(encode_publish).collect::<Result<_, _>>()?;
        assert!(methods.iter().all(|method| method.len() == methods[0].len()));

        let delivery_mode = if publication.persistent { 2 } else { 1 };
        let header = AMQPContentHeader {
            class_id: basic::CLASS_ID,
            body_size: body_bytes as u64,
            properties: basic::AMQPProperties::default().with_delivery_mode(delivery_mode),
        };
        let mut slot = methods[0].clone();
        slot.extend(encode(&AMQPFrame::Header(CHANNEL, header))?);
        let body_frames_offset = slot.len();
        for chunk in vec![0; body_bytes].chunks(frame_max_bytes - FRAME_OVERHEAD) {
            slot.extend(encode(&AMQPFrame::Body(CHANNEL, chunk.to_vec()))?);
        }
        let slot_bytes = slot.len();
        let slots = slot.repeat((WRITE_BYTES / slot_bytes).clamp(1, publication.in_flight));
        Ok(Self {
            publisher,
            pattern,
            methods,
            slots,
            slot_bytes,
            body_frames_offset,
            frame_max_bytes,
        })
    }

    /// The most messages that one write holds.
    pub fn capacity(&self) -> usize {
        self.slots.len() / self.slot_bytes
    }

    /// The frames of `count` messages, numbered from `first_sequence`.
    pub fn fill(&mut self, first_sequence: u64, count: usize) -> &[u8] {
        let slots = &mut self.slots[..count * self.slot_bytes];
        for (sequence, slot) in (first_sequence..).zip(slots.chunks_exact_mut(self.slot_bytes)) {
            if self.methods.len() > 1 {
                let method = &self.methods[(sequence % self.methods.len() as u64) as usize];
                slot[..method.len()].copy_from_slice(method);
            }
            let (identity, mut filler) =
                self.pattern.body(MessageId { publisher: self.publisher, sequence });
            let frames = &mut slot[self.body_frames_offset..];
            frames[FRAME_HEADER_SIZE..][..ID_BYTES].copy_from_slice(&identity);
            let mut start = FRAME_HEADER_SIZE + ID_BYTES;
            for frame in frames.chunks_mut(self.frame_max_bytes) {
                let end = frame.len() - 1;
                let (chunk, rest) = filler.split_at(end - start);
                frame[start..end].copy_from_slice(chunk);
                (filler, start) = (rest, FRAME_HEADER_SIZE);
            }
        }
        slots
    }
}

#[cfg(test)]
mod tests {
    use amq_protocol::frame::parse_frame;

    use super::*;

    #[test]
    fn patched_frames_decode_to_the_right_keys_and_bodies() {
        let pattern = Pattern::new(1, 10_000);
        for body_bytes in [8, 256, 4088, 4089, 10_000] {
            let publication = Publication {
                publisher: 4,
                exchange: "exchange",
                routing_keys: &["even".into(), "odd.".into()],
                body_bytes,
                persistent: true,
                in_flight: 3,
                pattern: &pattern,
            };
            let mut batch = Batch::new(&publication, 4096).unwrap();
            batch.fill(0, 3);
            let mut bytes = batch.fill(3, 2);
            let mut messages: Vec<(String, Vec<u8>)> = Vec::new();
            while !bytes.is_empty() {
                let (rest, frame) = parse_frame(bytes).unwrap();
                assert!(bytes.len() - rest.len() <= 4096);
                bytes = rest;
                match frame {
                    AMQPFrame::Method(_, AMQPClass::Basic(basic::AMQPMethod::Publish(publish))) => {
                        messages.push((publish.routing_key.into(), Vec::new()));
                    }
                    AMQPFrame::Header(_, header) => {
                        assert_eq!(header.properties.delivery_mode(), &Some(2));
                    }
                    AMQPFrame::Body(_, chunk) => messages.last_mut().unwrap().1.extend(chunk),
                    other => panic!("unexpected {other}"),
                }
            }
            let verified: Vec<_> = (messages.iter())
                .map(|(key, body)| (key.as_str(), pattern.verify(body_bytes, body.chunks(99))))
                .collect();
            let id = |sequence| Ok(MessageId { publisher: 4, sequence });
            assert_eq!(verified, [("odd.", id(3)), ("even", id(4))]);
        }
    }
}
