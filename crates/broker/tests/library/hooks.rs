//! Matchers, and users' code that calls the broker while that is locked.

use std::sync::{Arc, OnceLock};
use std::thread;

use leveret::fields::Table;

use crate::support::*;

/// Matches a body that starts with the binding's key, if the `tenant`s agree.
struct Prefix;

impl Matcher for Prefix {
    fn matches(&self, message: &MessageView<'_>, binding: &BindingView<'_>) -> bool {
        assert_ne!(message.body, b"poison");
        let tenants =
            [message.headers(), binding.arguments].map(|it| Some(it.get("tenant")?.to_value()));
        message.body.starts_with(binding.key.as_bytes()) && tenants[0] == tenants[1]
    }
}

fn open(machine: &Machine, matcher: impl Matcher) -> Result<(Broker, Exchange), Error> {
    let broker = machine.builder().matcher("mine", matcher).open("/data")?;
    let exchange = broker.custom_exchange("x", "mine")?;
    exchange.bind_with(&broker.queue("jobs")?, "a", Table::from_iter([("tenant", 7)]))?;
    Ok((broker, exchange))
}

fn from_tenant(body: &str, tenant: i32) -> Message<'_> {
    Message::new(body).header("tenant", tenant)
}

/// Something to call, for each kind of call that takes a lock of its own.
struct Handles(Broker, Queue, Callback, Clock);

impl Handles {
    fn new(machine: &Machine, broker: &Broker) -> Result<Self, Error> {
        let (queue, (callback, _)) = (broker.queue("other")?, recorder(broker, "worker"));
        queue.subscribe(&callback)?;
        Ok(Self(broker.clone(), queue, callback, machine.clock.clone()))
    }

    fn are_all_refused(&self) -> bool {
        let Self(broker, queue, callback, clock) = self;
        clock.advance(SECOND);
        let outcomes = [
            queue.send("").map(drop),
            queue.recv().map(drop),
            queue.subscribe(callback).map(drop),
            queue.unsubscribe(callback).map(drop),
            queue.close(),
            queue.discard(),
            callback.close(),
            broker.callback("new", |_, _| Ok(())).map(drop),
            broker.engine().close(),
            broker.shutdown(),
        ];
        outcomes.iter().all(|it| matches!(it, Err(Error::CalledFromHook)))
            && queue.subscribers().len() == 1
    }
}

#[test]
fn a_matcher_sees_the_whole_message_and_the_binding() {
    watch(|| {
        let (broker, exchange) = open(&Machine::new(), Prefix)?;
        exchange.publish_batch([
            from_tenant("a1", 7),
            from_tenant("b2", 7),
            from_tenant("a3", 8),
        ])?;
        assert_eq!(drained(&broker, "jobs"), ["a1"]);
        Ok(())
    });
}

#[test]
fn without_its_matcher_only_that_exchange_refuses() {
    watch(|| {
        let machine = Machine::new();
        let broker = machine.restart(&open(&machine, Prefix)?.0)?;
        let refusal = broker.custom_exchange("x", "mine")?.publish("a").unwrap_err();
        assert!(refusal.to_string().contains("needs the matcher 'mine'"), "{refusal}");
        assert_fails!(
            broker.custom_exchange("new", "mine"),
            Error::Refused(Refusal::NoMatcher(..))
        );
        broker.send("jobs", "direct")?;
        broker.shutdown()?;

        let broker = machine.builder().matcher("mine", Prefix).open("/data")?;
        broker.custom_exchange("x", "mine")?.publish(from_tenant("a", 7))?;
        assert_eq!(drained(&broker, "jobs"), ["direct", "a"]);
        Ok(())
    });
}

#[test]
fn a_matcher_that_panics_refuses_that_publish_and_no_more() {
    watch(|| {
        let (_, exchange) = open(&Machine::new(), Prefix)?;
        assert_fails!(exchange.publish("poison"), Error::Refused(Refusal::HookPanicked(_)));
        assert!(exchange.publish(from_tenant("a", 7))?.is_some());
        Ok(())
    });
}

#[test]
fn calls_from_a_matcher_are_refused_while_another_thread_holds_locks() {
    watch(|| {
        let (machine, handles) = (Machine::new(), Arc::new(OnceLock::<Handles>::new()));
        let shared = Arc::downgrade(&handles);
        let matcher = move |_: &MessageView<'_>, _: &BindingView<'_>| {
            shared.upgrade().unwrap().get().unwrap().are_all_refused()
        };
        let (broker, exchange) = open(&machine, matcher)?;
        let Handles(_, queue, callback, _) =
            handles.get_or_init(|| Handles::new(&machine, &broker).unwrap());
        thread::scope(|scope| {
            scope.spawn(|| {
                (0..500)
                    .for_each(|_| assert_eq!(queue.subscribe(callback).unwrap(), Added::Already))
            });
            (0..100).for_each(|_| assert!(exchange.publish("").unwrap().is_some()));
        });
        Ok(())
    });
}

#[test]
fn calls_from_a_lane_picker_are_refused_while_a_dead_letter_moves() {
    watch(|| {
        let (machine, broker, _) = Machine::with_jobs()?;
        let handles = Handles::new(&machine, &broker)?;
        let order =
            Order::lanes([Lane::Fifo; 2], move |_| if handles.are_all_refused() { 0 } else { 2 });
        let dead = broker.queue_with("dead", QueueOptions::new().order(order))?;
        broker
            .queue_with("expiring", QueueOptions::new().ttl(SECOND).dead_letter_queue("dead"))?
            .send("")?;
        machine.clock.advance(SECOND);
        assert_eq!(counts(&dead), [1, 0, 0]);
        broker.shutdown()
    });
}
