//! Parsing input into the commands of one trip.
//!
//! A batch is any number of publishes and acks, and then at most one other thing. Only that last
//! thing can open or close a channel on purpose, so frames are parsed against the right state.

use leveret::engine::{Outcome, Publication};
use leveret::{MessageView, Refusal};

use super::Connection;
use super::content::{self, Assembly, Following, PUBLISH};
use super::exception::{Exception, not_implemented, unexpected_frame};
use crate::codec::{Frame, FrameKind, Method, MethodId, ReplyCode};

/// Bounds how long one connection holds the engine, and keeps the batch in the processor's cache.
const BATCH_COMMANDS: usize = 512;
/// Half-sent messages may hold this much, or twice the largest message if that is more.
const ASSEMBLING_BYTES: u64 = 256 << 20;

pub(super) enum Command<'a> {
    Publish { publication: Publication<'a>, mandatory: bool },
    Settle { tag: u64, multiple: bool, outcome: Outcome, method: MethodId },
}

/// What ends a batch.
pub(super) enum Last<'a> {
    Method(Method<'a>),
    Assembled(Box<Assembly>),
    Fault(Exception),
}

#[derive(Default)]
pub(super) struct Batch<'a> {
    pub commands: Vec<(u16, Command<'a>)>,
    pub last: Option<(u16, Last<'a>)>,
}

enum Parsed<'a> {
    Command(Command<'a>),
    Last(Last<'a>),
    Nothing,
    Incomplete,
}

pub(super) fn publish(message: MessageView<'_>, mandatory: bool) -> Result<Command<'_>, Exception> {
    let refused = |refusal: Refusal| Exception::from(refusal).during(PUBLISH);
    Ok(Command::Publish { publication: Publication::new(message).map_err(refused)?, mandatory })
}

impl Connection {
    #[inline]
    pub(super) fn take_frame<'a>(
        &self,
        input: &mut &'a [u8],
    ) -> Result<Option<Frame<'a>>, Exception> {
        Ok(Frame::parse(input, self.terms.frame_max)?.map(|(frame, length)| {
            *input = &input[length..];
            frame
        }))
    }

    pub(super) fn parse<'a>(&mut self, input: &mut &'a [u8]) -> Batch<'a> {
        let mut batch = Batch::default();
        batch.commands.reserve(BATCH_COMMANDS.min(input.len() / 48));
        while batch.last.is_none() && batch.commands.len() < BATCH_COMMANDS {
            let mut rest = *input;
            let (channel, parsed) = match self.take_frame(&mut rest) {
                Ok(Some(frame)) => (frame.channel, self.parse_frame(frame, &mut rest)),
                Ok(None) => break,
                Err(exception) => (0, Err(exception)),
            };
            match parsed {
                Ok(Parsed::Command(command)) => batch.commands.push((channel, command)),
                Ok(Parsed::Last(last)) => batch.last = Some((channel, last)),
                Ok(Parsed::Nothing) => {}
                Ok(Parsed::Incomplete) => break,
                Err(exception) => batch.last = Some((channel, Last::Fault(exception))),
            }
            *input = rest;
        }
        batch
    }

    #[inline]
    fn parse_frame<'a>(
        &mut self,
        frame: Frame<'a>,
        rest: &mut &'a [u8],
    ) -> Result<Parsed<'a>, Exception> {
        let channel = self.channels.get_mut(&frame.channel);
        let channel = match (frame.kind, channel) {
            (FrameKind::Heartbeat, _) if frame.channel == 0 => return Ok(Parsed::Nothing),
            (FrameKind::Heartbeat, _) => {
                return Err(unexpected_frame("a heartbeat belongs on channel 0"));
            }
            (_, Some(channel)) if channel.assembly.is_some() => {
                return self.assemble(&frame).map_err(|exception| exception.during(PUBLISH));
            }
            (FrameKind::Method, Some(channel)) if channel.session.is_some() => channel,
            (FrameKind::Method, _) => {
                return Ok(Parsed::Last(Last::Method(Method::decode(frame.payload)?)));
            }
            (_, Some(channel)) if channel.session.is_none() => return Ok(Parsed::Nothing),
            _ => {
                return Err(unexpected_frame(
                    "expected method frame, got non method frame instead",
                ));
            }
        };
        let method = Method::decode(frame.payload)?;
        let refusal = |requeue| if requeue { Outcome::Requeue } else { Outcome::Reject };
        let settle = |tag, multiple, outcome| Command::Settle {
            tag,
            multiple,
            outcome,
            method: method.id(),
        };
        Ok(Parsed::Command(match method {
            Method::BasicPublish { immediate: true, .. } => {
                return Err(not_implemented("immediate=true").during(PUBLISH));
            }
            Method::BasicPublish { exchange, routing_key, mandatory, .. } => {
                match content::following(rest, frame.channel, self.terms.frame_max) {
                    Following::Whole(properties, body, length) => {
                        *rest = &rest[length..];
                        publish(MessageView { exchange, routing_key, properties, body }, mandatory)?
                    }
                    Following::Incomplete => return Ok(Parsed::Incomplete),
                    Following::Other => {
                        channel.assembly =
                            Some(Assembly::new(exchange, routing_key, mandatory).into());
                        return Ok(Parsed::Nothing);
                    }
                }
            }
            Method::BasicAck { delivery_tag, multiple } => {
                settle(delivery_tag, multiple, Outcome::Ack)
            }
            Method::BasicNack { delivery_tag, multiple, requeue } => {
                settle(delivery_tag, multiple, refusal(requeue))
            }
            Method::BasicReject { delivery_tag, requeue } => {
                settle(delivery_tag, false, refusal(requeue))
            }
            _ => return Ok(Parsed::Last(Last::Method(method))),
        }))
    }

    fn assemble<'a>(&mut self, frame: &Frame<'_>) -> Result<Parsed<'a>, Exception> {
        let max_body_bytes = self.engine.max_body_bytes();
        let Some(mut assembly) = self.channel_mut(frame.channel).assembly.take() else {
            return Ok(Parsed::Nothing);
        };
        self.assembling_bytes -= assembly.held_bytes();
        assembly.add(frame, max_body_bytes)?;
        if assembly.is_complete() {
            return Ok(Parsed::Last(Last::Assembled(assembly)));
        }
        self.assembling_bytes += assembly.held_bytes();
        self.channel_mut(frame.channel).assembly = Some(assembly);
        let limit = ASSEMBLING_BYTES.max(2 * max_body_bytes);
        if self.assembling_bytes > limit {
            return Err(Exception::new(
                ReplyCode::ResourceError,
                format!("half-sent messages hold over {limit} bytes"),
            ));
        }
        Ok(Parsed::Nothing)
    }
}
