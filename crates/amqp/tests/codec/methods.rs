//! Every method, with each argument given to both implementations by name.

use std::collections::HashSet;

use amq_protocol::frame::AMQPFrame;
use amq_protocol::protocol::{
    AMQPClass, access, basic, channel, confirm, connection, exchange, queue, tx,
};
use leveret_amqp::codec::{Frame, FrameKind, Method, MethodError, MethodId};
use proptest::prelude::*;

use crate::pool::{Draw, Pool, pool};
use crate::{assert_same_frame, whole_frame};

macro_rules! pairs {
    ($pool:ident; $(
        $ours:ident = $class:ident($module:ident::$theirs:ident)
        [$($argument:ident)*] $(+ $no_wait:ident)?;
    )*) => {
        vec![$({
            $(let $argument = $pool.draw();)*
            $(let $no_wait = $pool.flip();)?
            let theirs = $module::$theirs { $($argument: $argument.1,)* $(nowait: $no_wait)? };
            let ours = Method::$ours { $($argument: $argument.0,)* $($no_wait)? };
            (ours, AMQPClass::$class($module::AMQPMethod::$theirs(theirs)))
        }),*]
    };
}

pub fn every_method(pool: &Pool) -> Vec<(Method<'_>, AMQPClass)> {
    let mut pairs = pairs! { pool;
        ConnectionStart = Connection(connection::Start)
            [version_major version_minor server_properties mechanisms locales];
        ConnectionStartOk = Connection(connection::StartOk)
            [client_properties mechanism response locale];
        ConnectionSecure = Connection(connection::Secure) [challenge];
        ConnectionSecureOk = Connection(connection::SecureOk) [response];
        ConnectionTune = Connection(connection::Tune) [channel_max frame_max heartbeat];
        ConnectionTuneOk = Connection(connection::TuneOk) [channel_max frame_max heartbeat];
        ConnectionOpen = Connection(connection::Open) [virtual_host];
        ConnectionOpenOk = Connection(connection::OpenOk) [];
        ConnectionClose = Connection(connection::Close) [reply_code reply_text class_id method_id];
        ConnectionCloseOk = Connection(connection::CloseOk) [];
        ConnectionBlocked = Connection(connection::Blocked) [reason];
        ConnectionUnblocked = Connection(connection::Unblocked) [];
        ConnectionUpdateSecret = Connection(connection::UpdateSecret) [new_secret reason];
        ConnectionUpdateSecretOk = Connection(connection::UpdateSecretOk) [];
        ChannelOpen = Channel(channel::Open) [];
        ChannelOpenOk = Channel(channel::OpenOk) [];
        ChannelFlow = Channel(channel::Flow) [active];
        ChannelFlowOk = Channel(channel::FlowOk) [active];
        ChannelClose = Channel(channel::Close) [reply_code reply_text class_id method_id];
        ChannelCloseOk = Channel(channel::CloseOk) [];
        AccessRequest = Access(access::Request) [realm exclusive passive active write read];
        AccessRequestOk = Access(access::RequestOk) [];
        ExchangeDeclare = Exchange(exchange::Declare)
            [exchange kind passive durable auto_delete internal arguments] + no_wait;
        ExchangeDeclareOk = Exchange(exchange::DeclareOk) [];
        ExchangeDelete = Exchange(exchange::Delete) [exchange if_unused] + no_wait;
        ExchangeDeleteOk = Exchange(exchange::DeleteOk) [];
        ExchangeBind = Exchange(exchange::Bind)
            [destination source routing_key arguments] + no_wait;
        ExchangeBindOk = Exchange(exchange::BindOk) [];
        ExchangeUnbind = Exchange(exchange::Unbind)
            [destination source routing_key arguments] + no_wait;
        ExchangeUnbindOk = Exchange(exchange::UnbindOk) [];
        QueueDeclare = Queue(queue::Declare)
            [queue passive durable exclusive auto_delete arguments] + no_wait;
        QueueDeclareOk = Queue(queue::DeclareOk) [queue message_count consumer_count];
        QueueBind = Queue(queue::Bind) [queue exchange routing_key arguments] + no_wait;
        QueueBindOk = Queue(queue::BindOk) [];
        QueuePurge = Queue(queue::Purge) [queue] + no_wait;
        QueuePurgeOk = Queue(queue::PurgeOk) [message_count];
        QueueDelete = Queue(queue::Delete) [queue if_unused if_empty] + no_wait;
        QueueDeleteOk = Queue(queue::DeleteOk) [message_count];
        QueueUnbind = Queue(queue::Unbind) [queue exchange routing_key arguments];
        QueueUnbindOk = Queue(queue::UnbindOk) [];
        BasicQosOk = Basic(basic::QosOk) [];
        BasicConsume = Basic(basic::Consume)
            [queue consumer_tag no_local no_ack exclusive arguments] + no_wait;
        BasicConsumeOk = Basic(basic::ConsumeOk) [consumer_tag];
        BasicCancel = Basic(basic::Cancel) [consumer_tag] + no_wait;
        BasicCancelOk = Basic(basic::CancelOk) [consumer_tag];
        BasicPublish = Basic(basic::Publish) [exchange routing_key mandatory immediate];
        BasicReturn = Basic(basic::Return) [reply_code reply_text exchange routing_key];
        BasicDeliver = Basic(basic::Deliver)
            [consumer_tag delivery_tag redelivered exchange routing_key];
        BasicGet = Basic(basic::Get) [queue no_ack];
        BasicGetOk = Basic(basic::GetOk)
            [delivery_tag redelivered exchange routing_key message_count];
        BasicGetEmpty = Basic(basic::GetEmpty) [];
        BasicAck = Basic(basic::Ack) [delivery_tag multiple];
        BasicReject = Basic(basic::Reject) [delivery_tag requeue];
        BasicRecoverAsync = Basic(basic::RecoverAsync) [requeue];
        BasicRecover = Basic(basic::Recover) [requeue];
        BasicRecoverOk = Basic(basic::RecoverOk) [];
        BasicNack = Basic(basic::Nack) [delivery_tag multiple requeue];
        ConfirmSelect = Confirm(confirm::Select) [] + no_wait;
        ConfirmSelectOk = Confirm(confirm::SelectOk) [];
        TxSelect = Tx(tx::Select) [];
        TxSelectOk = Tx(tx::SelectOk) [];
        TxCommit = Tx(tx::Commit) [];
        TxCommitOk = Tx(tx::CommitOk) [];
        TxRollback = Tx(tx::Rollback) [];
        TxRollbackOk = Tx(tx::RollbackOk) [];
    };
    // They have no prefetch size, and always send zero.
    let ((prefetch_count, _), global) = (pool.draw(), pool.flip());
    pairs.push((
        Method::BasicQos { prefetch_size: 0, prefetch_count, global },
        AMQPClass::Basic(basic::AMQPMethod::Qos(basic::Qos { prefetch_count, global })),
    ));
    pairs
}

proptest! {
    #![proptest_config(crate::seeded(64))]

    #[test]
    fn methods_agree(pool in pool(), channel in 1..=u16::MAX) {
        let mut untested: HashSet<_> = (0..100)
            .flat_map(|class| (0..130).map(move |method| MethodId { class, method }))
            .filter(|id| id.name().is_some())
            .collect();
        for (ours, theirs) in every_method(&pool) {
            let channel = if theirs.is_channel0_only() { 0 } else { channel };
            let mut bytes = Vec::new();
            ours.encode_frame(channel, &mut bytes);
            let id =
                MethodId { class: theirs.get_amqp_class_id(), method: theirs.get_amqp_method_id() };
            assert_same_frame(&bytes, &AMQPFrame::Method(channel, theirs));

            let Frame { kind, channel: found, payload } = whole_frame(&bytes);
            prop_assert_eq!((kind, found), (FrameKind::Method, channel));
            prop_assert_eq!(Method::decode(payload), Ok(ours));
            prop_assert_eq!((ours.id(), Some(ours.name())), (id, id.name()));
            untested.remove(&id);
        }
        prop_assert!(untested.is_empty(), "{:?}", untested);
    }
}

#[test]
fn an_unknown_method_is_told_from_a_malformed_one() {
    assert_eq!(Method::decode(&[0, 50]), Err(MethodError::MissingId));
    let unknown = MethodError::Unknown(MethodId { class: 60, method: 99 });
    assert_eq!(Method::decode(&[0, 60, 0, 99]), Err(unknown));
    let malformed = Method::decode(&[0, 50, 0, 10, 0, 0, 5, b'a']).unwrap_err();
    assert_eq!(malformed.id(), MethodId { class: 50, method: 10 });
    assert_eq!(malformed.to_string(), "cannot decode queue.declare: a field is cut short");
}

#[test]
fn an_overlong_short_string_is_cut() {
    let close = |reply_text| Method::ChannelClose {
        reply_code: 404,
        reply_text,
        class_id: 1,
        method_id: 2,
    };
    let cases = [(vec![0xff; 256], 255), ("é".repeat(200).into_bytes(), 254)];
    for (text, kept) in &cases {
        let mut bytes = Vec::new();
        close(text).encode_frame(1, &mut bytes);
        assert_eq!(Method::decode(whole_frame(&bytes).payload), Ok(close(&text[..*kept])));
    }
}
