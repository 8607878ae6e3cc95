//! What the connection knows about one channel.

use foldhash::HashMap;
use leveret::engine::{ConsumerId, Core, SessionId};

use super::Connection;
use super::confirms::Confirms;
use super::content::Assembly;
use super::exception::Exception;
use crate::codec::{Method, ReplyCode};

#[derive(Default)]
pub(super) struct Channel {
    /// Absent from our `channel.close` until the client answers it. Meanwhile its input is dropped.
    pub session: Option<SessionId>,
    pub assembly: Option<Box<Assembly>>,
    pub confirms: Option<Confirms>,
    /// The prefetch of the consumers that start from now on.
    pub prefetch: u16,
    pub consumers: HashMap<Box<str>, ConsumerId>,
    /// What an empty queue name stands for.
    pub last_queue: Option<String>,
}

impl Connection {
    pub(super) fn open_channel(
        &mut self,
        core: &mut Core,
        client: leveret::engine::ClientId,
        number: u16,
    ) -> Result<(), Exception> {
        if self.channels.contains_key(&number) {
            return Err(Exception::new(ReplyCode::ChannelError, "second 'channel.open' seen"));
        }
        let limit = self.terms.channel_max;
        if self.channels.len() >= limit.into() {
            let detail = format!(
                "number of channels opened ({limit}) has reached the negotiated channel_max ({limit})"
            );
            return Err(Exception::new(ReplyCode::NotAllowed, detail));
        }
        self.channels.insert(
            number,
            Channel { session: Some(core.open_session(client)), ..Channel::default() },
        );
        self.reply(number, Method::ChannelOpenOk);
        Ok(())
    }

    /// Ends a channel's session and forgets the channel, after confirming what is safe.
    pub(super) fn remove_channel(&mut self, core: &mut Core, number: u16) {
        let Some(channel) = self.channels.remove(&number) else { return };
        if let Some(mut confirms) = channel.confirms {
            confirms.send(number, self.engine.log().durable(), &mut self.replies);
        }
        channel.session.into_iter().for_each(|session| core.close_session(session));
        channel
            .consumers
            .values()
            .for_each(|consumer| drop(self.deliveries.subscriptions.remove(consumer)));
        self.assembling_bytes -= channel.assembly.map_or(0, |assembly| assembly.held_bytes());
    }

    /// Closes a channel because of `exception`, or passes on one that closes the connection.
    #[cold]
    pub(super) fn fail_channel(
        &mut self,
        core: &mut Core,
        number: u16,
        exception: Exception,
    ) -> Result<(), Exception> {
        if exception.code.closes_connection() {
            return Err(exception);
        }
        tracing::debug!(channel = number, reason = ?exception.text, "closing a channel");
        self.remove_channel(core, number);
        self.channels.insert(number, Channel::default());
        exception.encode(number, &mut self.replies);
        Ok(())
    }

    pub(super) fn channel_mut(&mut self, number: u16) -> &mut Channel {
        self.channels.get_mut(&number).expect("a method runs only on an open channel")
    }

    pub(super) fn reply(&mut self, channel: u16, reply: Method<'_>) {
        reply.encode_frame(channel, &mut self.replies);
    }

    pub(super) fn reply_unless(&mut self, no_wait: bool, channel: u16, reply: Method<'_>) {
        if !no_wait {
            self.reply(channel, reply);
        }
    }
}
