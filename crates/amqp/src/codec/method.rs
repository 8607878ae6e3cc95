//! Every method of AMQP 0-9-1 and of RabbitMQ's extensions, with its arguments in wire order.
//!
//! Types in square brackets are those of reserved arguments.

use leveret::fields::TableView;

use super::arguments::{Reader, Writer};
use super::declare::{argument_type, methods, reserved};
use super::frame::{FrameKind, put_frame};
use super::{MethodError, MethodId};

methods! {
    ConnectionStart(10, 10, "connection.start") {
        version_major: octet, version_minor: octet, server_properties: table,
        mechanisms: long_string, locales: long_string,
    };
    ConnectionStartOk(10, 11, "connection.start-ok") {
        client_properties: table, mechanism: short_string, response: long_string,
        locale: short_string,
    };
    ConnectionSecure(10, 20, "connection.secure") { challenge: long_string };
    ConnectionSecureOk(10, 21, "connection.secure-ok") { response: long_string };
    ConnectionTune(10, 30, "connection.tune") {
        channel_max: short, frame_max: long, heartbeat: short,
    };
    ConnectionTuneOk(10, 31, "connection.tune-ok") {
        channel_max: short, frame_max: long, heartbeat: short,
    };
    ConnectionOpen(10, 40, "connection.open") { virtual_host: short_string } [short_string, bit];
    ConnectionOpenOk(10, 41, "connection.open-ok") [short_string];
    ConnectionClose(10, 50, "connection.close") {
        reply_code: short, reply_text: short_string, class_id: short, method_id: short,
    };
    ConnectionCloseOk(10, 51, "connection.close-ok");
    ConnectionBlocked(10, 60, "connection.blocked") { reason: short_string };
    ConnectionUnblocked(10, 61, "connection.unblocked");
    ConnectionUpdateSecret(10, 70, "connection.update-secret") {
        new_secret: long_string, reason: short_string,
    };
    ConnectionUpdateSecretOk(10, 71, "connection.update-secret-ok");

    ChannelOpen(20, 10, "channel.open") [short_string];
    ChannelOpenOk(20, 11, "channel.open-ok") [long_string];
    ChannelFlow(20, 20, "channel.flow") { active: bit };
    ChannelFlowOk(20, 21, "channel.flow-ok") { active: bit };
    ChannelClose(20, 40, "channel.close") {
        reply_code: short, reply_text: short_string, class_id: short, method_id: short,
    };
    ChannelCloseOk(20, 41, "channel.close-ok");

    AccessRequest(30, 10, "access.request") {
        realm: short_string, exclusive: bit, passive: bit, active: bit, write: bit, read: bit,
    };
    AccessRequestOk(30, 11, "access.request-ok") [short = 1];

    ExchangeDeclare(40, 10, "exchange.declare") [short] {
        exchange: short_string, kind: short_string, passive: bit, durable: bit, auto_delete: bit,
        internal: bit, no_wait: bit, arguments: table,
    };
    ExchangeDeclareOk(40, 11, "exchange.declare-ok");
    ExchangeDelete(40, 20, "exchange.delete") [short] {
        exchange: short_string, if_unused: bit, no_wait: bit,
    };
    ExchangeDeleteOk(40, 21, "exchange.delete-ok");
    ExchangeBind(40, 30, "exchange.bind") [short] {
        destination: short_string, source: short_string, routing_key: short_string, no_wait: bit,
        arguments: table,
    };
    ExchangeBindOk(40, 31, "exchange.bind-ok");
    ExchangeUnbind(40, 40, "exchange.unbind") [short] {
        destination: short_string, source: short_string, routing_key: short_string, no_wait: bit,
        arguments: table,
    };
    ExchangeUnbindOk(40, 51, "exchange.unbind-ok");

    QueueDeclare(50, 10, "queue.declare") [short] {
        queue: short_string, passive: bit, durable: bit, exclusive: bit, auto_delete: bit,
        no_wait: bit, arguments: table,
    };
    QueueDeclareOk(50, 11, "queue.declare-ok") {
        queue: short_string, message_count: long, consumer_count: long,
    };
    QueueBind(50, 20, "queue.bind") [short] {
        queue: short_string, exchange: short_string, routing_key: short_string, no_wait: bit,
        arguments: table,
    };
    QueueBindOk(50, 21, "queue.bind-ok");
    QueuePurge(50, 30, "queue.purge") [short] { queue: short_string, no_wait: bit };
    QueuePurgeOk(50, 31, "queue.purge-ok") { message_count: long };
    QueueDelete(50, 40, "queue.delete") [short] {
        queue: short_string, if_unused: bit, if_empty: bit, no_wait: bit,
    };
    QueueDeleteOk(50, 41, "queue.delete-ok") { message_count: long };
    QueueUnbind(50, 50, "queue.unbind") [short] {
        queue: short_string, exchange: short_string, routing_key: short_string, arguments: table,
    };
    QueueUnbindOk(50, 51, "queue.unbind-ok");

    BasicQos(60, 10, "basic.qos") { prefetch_size: long, prefetch_count: short, global: bit };
    BasicQosOk(60, 11, "basic.qos-ok");
    BasicConsume(60, 20, "basic.consume") [short] {
        queue: short_string, consumer_tag: short_string, no_local: bit, no_ack: bit,
        exclusive: bit, no_wait: bit, arguments: table,
    };
    BasicConsumeOk(60, 21, "basic.consume-ok") { consumer_tag: short_string };
    BasicCancel(60, 30, "basic.cancel") { consumer_tag: short_string, no_wait: bit };
    BasicCancelOk(60, 31, "basic.cancel-ok") { consumer_tag: short_string };
    BasicPublish(60, 40, "basic.publish") [short] {
        exchange: short_string, routing_key: short_string, mandatory: bit, immediate: bit,
    };
    BasicReturn(60, 50, "basic.return") {
        reply_code: short, reply_text: short_string, exchange: short_string,
        routing_key: short_string,
    };
    BasicDeliver(60, 60, "basic.deliver") {
        consumer_tag: short_string, delivery_tag: long_long, redelivered: bit,
        exchange: short_string, routing_key: short_string,
    };
    BasicGet(60, 70, "basic.get") [short] { queue: short_string, no_ack: bit };
    BasicGetOk(60, 71, "basic.get-ok") {
        delivery_tag: long_long, redelivered: bit, exchange: short_string,
        routing_key: short_string, message_count: long,
    };
    BasicGetEmpty(60, 72, "basic.get-empty") [short_string];
    BasicAck(60, 80, "basic.ack") { delivery_tag: long_long, multiple: bit };
    BasicReject(60, 90, "basic.reject") { delivery_tag: long_long, requeue: bit };
    BasicRecoverAsync(60, 100, "basic.recover-async") { requeue: bit };
    BasicRecover(60, 110, "basic.recover") { requeue: bit };
    BasicRecoverOk(60, 111, "basic.recover-ok");
    BasicNack(60, 120, "basic.nack") { delivery_tag: long_long, multiple: bit, requeue: bit };

    ConfirmSelect(85, 10, "confirm.select") { no_wait: bit };
    ConfirmSelectOk(85, 11, "confirm.select-ok");

    TxSelect(90, 10, "tx.select");
    TxSelectOk(90, 11, "tx.select-ok");
    TxCommit(90, 20, "tx.commit");
    TxCommitOk(90, 21, "tx.commit-ok");
    TxRollback(90, 30, "tx.rollback");
    TxRollbackOk(90, 31, "tx.rollback-ok");
}
