//! The README's first example, run in a directory of its own.

#[path = "../examples/hello.rs"]
mod hello;

#[test]
fn the_first_example_runs_and_leaves_nothing_unacked() {
    let (_, block) = include_str!("../../../README.md").split_once("```rust\n").unwrap();
    let (block, _) = block.split_once("```").unwrap();
    let (_, example) = include_str!("../examples/hello.rs").split_once("\n\n").unwrap();
    assert_eq!(block, example.replace("#[doc(hidden)]\npub ", ""));

    let directory = tempfile::tempdir().unwrap();
    std::env::set_current_dir(&directory).unwrap();
    hello::main().unwrap();
    let broker = leveret::Broker::open("queue-data").unwrap();
    assert!(!broker.recovery().created && !broker.recovery().was_unclean);
    assert_eq!(broker.queue("jobs").unwrap().counts().unwrap(), Default::default());
}
