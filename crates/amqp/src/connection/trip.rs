//! An open connection's round: parse a batch, run it in the engine, and encode what came of it.

use std::mem;

use leveret::MessageView;
use leveret::engine::{ClientId, Core, Position};

use super::batch::{self, Batch, Command, Last};
use super::content::PUBLISH;
use super::exception::{self, Exception};
use super::methods::After;
use super::{Connection, State};
use crate::codec::{Method, ReplyCode};

/// What a trip leaves to be done outside the engine.
#[derive(Default)]
struct Effects<'a> {
    unroutable: Vec<(u16, MessageView<'a>)>,
    has_published: bool,
    after: After,
}

impl Connection {
    pub(super) fn serve(&mut self, client: ClientId, input: &mut &[u8]) -> Result<(), Exception> {
        self.send_due();
        while self.state == State::Open(client) && !self.deliveries.is_cold() {
            let (before, was_paused) = (input.len(), self.is_input_paused());
            let batch = if was_paused { Batch::default() } else { self.parse(input) };
            self.trip(client, batch)?;
            let lacks_input = input.is_empty() || (input.len() == before && !was_paused);
            if (lacks_input || self.is_input_paused()) && !self.deliveries.owes_engine() {
                break;
            }
        }
        if self.is_shutting_down && self.confirming.is_empty() && !self.is_waiting() {
            return Err(exception::shutdown());
        }
        Ok(())
    }

    fn trip(&mut self, client: ClientId, batch: Batch<'_>) -> Result<(), Exception> {
        let (assembled, mut commands, mut last);
        (commands, last) = (batch.commands, batch.last);
        if let Some((channel, Last::Assembled(assembly))) =
            last.take_if(|it| matches!(it.1, Last::Assembled(_)))
        {
            assembled = assembly;
            match batch::publish(assembled.message(), assembled.mandatory) {
                Ok(command) => commands.push((channel, command)),
                Err(exception) => last = Some((channel, Last::Fault(exception))),
            }
        }

        let mut effects = Effects::default();
        let (outcome, commit) = self.engine.clone().run(|core| {
            self.report_sent(core, client);
            for (channel, command) in &commands {
                self.execute(core, *channel, command, &mut effects)
                    .or_else(|it| self.fail_channel(core, *channel, it))?;
            }
            if let Some((channel, last)) = last {
                effects.after = self.finish_batch(core, client, channel, last)?;
            }
            if effects.after != After::CloseConnection {
                self.try_get(core)?;
                self.take_deliveries(core, client);
            }
            Ok::<_, Exception>(())
        })?;

        for (channel, message) in &effects.unroutable {
            let (reply_code, reply_text) =
                (ReplyCode::NoRoute.number(), ReplyCode::NoRoute.name().as_bytes());
            let MessageView { exchange, routing_key, .. } = *message;
            let method = Method::BasicReturn { reply_code, reply_text, exchange, routing_key };
            self.output.send_back(*channel, method, message, self.terms.frame_max);
        }
        if effects.has_published {
            self.await_confirms(commit.all);
        }
        if effects.after == After::SyncTopology {
            self.pause_until(commit.topology);
        }
        self.send_due();
        outcome?;
        let has_written = effects.has_published || effects.after == After::YieldToDisk;
        if has_written && self.engine.log().is_congested() {
            self.pause_until(commit.all);
        }
        match effects.after {
            After::CloseConnection => self.accept_close(),
            _ => self.encode_deliveries()?,
        }
        Ok(())
    }

    #[inline]
    fn execute<'a>(
        &mut self,
        core: &mut Core,
        number: u16,
        command: &Command<'a>,
        effects: &mut Effects<'a>,
    ) -> Result<(), Exception> {
        let Some(channel) = self.channels.get_mut(&number) else { return Ok(()) };
        // An earlier command of this batch may have failed the channel.
        let Some(session) = channel.session else { return Ok(()) };
        match *command {
            Command::Settle { tag, multiple, outcome, method } => core
                .settle(session, tag, multiple, outcome)
                .map_err(|it| Exception::from(it).during(method)),
            Command::Publish { ref publication, mandatory } => {
                let routed =
                    core.publish(publication).map_err(|it| Exception::from(it).during(PUBLISH))?;
                effects.has_published = true;
                if mandatory && routed.queue_count == 0 {
                    effects.unroutable.push((number, *publication.message()));
                }
                if let Some(confirms) = &mut channel.confirms {
                    self.confirming.extend((!confirms.is_owed()).then_some(number));
                    confirms.publish(routed.needs_sync);
                }
                Ok(())
            }
        }
    }

    fn finish_batch(
        &mut self,
        core: &mut Core,
        client: ClientId,
        channel: u16,
        last: Last<'_>,
    ) -> Result<After, Exception> {
        let is_failed = self.channels.get(&channel).is_some_and(|it| it.session.is_none());
        let outcome = match last {
            Last::Method(method) => {
                self.handle(core, client, channel, method).map_err(|it| it.during(method.id()))
            }
            Last::Fault(exception) if !is_failed || exception.code.closes_connection() => {
                Err(exception)
            }
            Last::Fault(_) | Last::Assembled(_) => Ok(After::Nothing),
        };
        outcome.or_else(|exception| {
            self.fail_channel(core, channel, exception).map(|()| After::Nothing)
        })
    }

    fn await_confirms(&mut self, end: Position) {
        let mut needs_sync = false;
        for number in &self.confirming {
            let confirms = self.channels.get_mut(number).and_then(|it| it.confirms.as_mut());
            needs_sync |= confirms.is_some_and(|confirms| confirms.commit(end));
        }
        if needs_sync {
            self.await_sync(end);
        }
    }

    /// Holds back replies, and takes no input, until the log is durable up to `position`.
    fn pause_until(&mut self, position: Position) {
        if position > self.engine.log().durable() {
            self.paused_until = self.paused_until.max(position);
            self.await_sync(position);
        }
    }

    fn await_sync(&mut self, position: Position) {
        if position > self.awaited {
            self.awaited = position;
            self.engine.log().wake_when_durable(position, &self.waker);
        }
    }

    /// Sends the confirms and replies whose syncs are done.
    fn send_due(&mut self) {
        let durable = self.engine.log().durable();
        self.confirming.retain(|number| {
            let confirms = self.channels.get_mut(number).and_then(|it| it.confirms.as_mut());
            confirms.is_some_and(|confirms| {
                self.output.replies(|output| confirms.send(*number, durable, output));
                confirms.is_owed()
            })
        });
        if self.paused_until <= durable {
            self.paused_until = Position::START;
            self.output.replies(|output| output.extend(mem::take(&mut self.replies)));
        }
    }
}
