//! The topic exchange: a trie of binding keys, word by word.
//!
//! - Dots separate words, and a word may be empty, but the empty key has no words at all. In a
//!   binding key the word `*` matches one word and the word `#` matches any number.
//! - Routing follows every fitting path at once and holds a node at most once per word. It never
//!   backtracks, so it costs at most the words times the nodes that fit a prefix of the key.
//! - Every node but the root leads to a binding.

use std::mem;

use foldhash::HashMap;
use slab::Slab;

use super::targets::Targets;

const ROOT: usize = 0;

#[derive(Debug)]
pub struct Topic<T> {
    nodes: Slab<Node<T>>,
    /// Goes up with each word routed, so that no mark on a node needs clearing.
    step: u64,
    /// The nodes that fit the words so far.
    active: Vec<usize>,
    /// Those that fitted one word earlier.
    previous: Vec<usize>,
}

#[derive(Debug)]
struct Node<T> {
    literals: HashMap<Box<[u8]>, usize>,
    /// The child for `*`.
    one_word: Option<usize>,
    /// The child for `#`.
    any_words: Option<usize>,
    /// Whether this is a child for `#`, which stays active whatever words follow.
    repeats: bool,
    activated_step: u64,
    targets: Targets<T>,
}

impl<T: Copy + Ord> Node<T> {
    fn new(repeats: bool) -> Self {
        Self {
            literals: HashMap::default(),
            one_word: None,
            any_words: None,
            repeats,
            activated_step: 0,
            targets: Targets::default(),
        }
    }

    fn child(&self, word: &[u8]) -> Option<usize> {
        match word {
            b"*" => self.one_word,
            b"#" => self.any_words,
            _ => self.literals.get(word).copied(),
        }
    }

    fn set_child(&mut self, word: &[u8], child: Option<usize>) {
        match (word, child) {
            (b"*", _) => self.one_word = child,
            (b"#", _) => self.any_words = child,
            (_, Some(child)) => _ = self.literals.insert(word.into(), child),
            (_, None) => _ = self.literals.remove(word),
        }
    }

    fn is_unused(&self) -> bool {
        self.targets.is_empty()
            && self.literals.is_empty()
            && self.one_word.is_none()
            && self.any_words.is_none()
    }
}

impl<T: Copy + Ord> Topic<T> {
    pub fn new() -> Self {
        let nodes = Slab::from_iter([(ROOT, Node::new(false))]);
        Self { nodes, step: 0, active: Vec::new(), previous: Vec::new() }
    }

    pub fn bind(&mut self, key: &[u8], target: T) {
        let mut node = ROOT;
        for word in words(key) {
            node = self.nodes[node].child(word).unwrap_or_else(|| {
                let child = self.nodes.insert(Node::new(word == b"#"));
                self.nodes[node].set_child(word, Some(child));
                child
            });
        }
        self.nodes[node].targets.add(target);
    }

    pub fn unbind(&mut self, key: &[u8], target: T) {
        let mut path = Vec::new();
        let mut node = ROOT;
        for word in words(key) {
            let Some(child) = self.nodes[node].child(word) else { return };
            path.push((node, word));
            node = child;
        }
        self.nodes[node].targets.remove(target);
        while self.nodes[node].is_unused()
            && let Some((parent, word)) = path.pop()
        {
            self.nodes.remove(node);
            self.nodes[parent].set_child(word, None);
            node = parent;
        }
    }

    pub fn route(&mut self, key: &[u8], found: &mut impl FnMut(T)) {
        self.start_step();
        self.activate(Some(ROOT));
        for word in words(key) {
            self.start_step();
            while let Some(index) = self.previous.pop() {
                let node = &self.nodes[index];
                let literal = node.literals.get(word).copied();
                for next in [literal, node.one_word, node.repeats.then_some(index)] {
                    self.activate(next);
                }
            }
            if self.active.is_empty() {
                return;
            }
        }
        for &index in &self.active {
            self.nodes[index].targets.report(found);
        }
    }

    fn start_step(&mut self) {
        self.step += 1;
        mem::swap(&mut self.active, &mut self.previous);
        self.active.clear();
    }

    /// Activates a node, and the run of `#` below it, since each of those may match no word.
    #[inline]
    fn activate(&mut self, mut next: Option<usize>) {
        while let Some(index) = next {
            let node = &mut self.nodes[index];
            if mem::replace(&mut node.activated_step, self.step) == self.step {
                return;
            }
            self.active.push(index);
            next = node.any_words;
        }
    }
}

fn words(key: &[u8]) -> impl Iterator<Item = &[u8]> {
    key.split(|&byte| byte == b'.').skip(usize::from(key.is_empty()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unbinding_prunes_what_only_that_binding_needed() {
        let mut topic = Topic::new();
        topic.bind(b"a.*", 1);
        topic.bind(b"a.*.#.b", 1);
        topic.unbind(b"a.*.#.b", 1);
        assert_eq!(topic.nodes.len(), 3);
        topic.unbind(b"a.*", 1);
        assert_eq!(topic.nodes.len(), 1);
        assert!(topic.nodes[ROOT].is_unused());
    }

    #[test]
    fn a_run_of_hashes_holds_each_node_once() {
        let mut topic = Topic::new();
        topic.bind(format!("{}x", "#.".repeat(100)).as_bytes(), 1);
        for (last_word, expected) in [("x", vec![1]), ("y", vec![])] {
            let mut found = Vec::new();
            let key = format!("{}{last_word}", "x.".repeat(120));
            topic.route(key.as_bytes(), &mut |target| found.push(target));
            assert_eq!(found, expected);
            assert!(topic.active.len() < topic.nodes.len());
        }
    }

    #[test]
    fn bindings_that_do_not_match_are_not_visited() {
        let mut topic = Topic::new();
        for target in 0..1000 {
            topic.bind(format!("#.{target}.*").as_bytes(), target);
        }
        topic.route(b"a.7.b", &mut |target| assert_eq!(target, 7));
        let visited = topic.nodes.iter().filter(|(_, node)| node.activated_step > 0);
        assert_eq!(visited.count(), 4);
    }
}
