//! The direct exchange: a binding matches when its key is the routing key, byte for byte.

use foldhash::HashMap;

use super::targets::Targets;

#[derive(Debug)]
pub struct Direct<T> {
    /// Holds only keys that are bound.
    keys: HashMap<Box<[u8]>, Targets<T>>,
}

impl<T: Copy + Ord> Direct<T> {
    pub fn new() -> Self {
        Self { keys: HashMap::default() }
    }

    pub fn bind(&mut self, key: &[u8], target: T) {
        self.keys.entry(key.into()).or_default().add(target);
    }

    pub fn unbind(&mut self, key: &[u8], target: T) {
        let Some(targets) = self.keys.get_mut(key) else { return };
        targets.remove(target);
        if targets.is_empty() {
            self.keys.remove(key);
        }
    }

    pub fn route(&self, key: &[u8], found: &mut impl FnMut(T)) {
        if let Some(targets) = self.keys.get(key) {
            targets.report(found);
        }
    }
}
