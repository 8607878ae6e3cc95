//! The targets of bindings that match the same messages. A target stays until its last one goes.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

#[derive(Debug)]
pub struct Targets<T> {
    /// Never zero.
    binding_counts: BTreeMap<T, usize>,
}

impl<T> Default for Targets<T> {
    fn default() -> Self {
        Self { binding_counts: BTreeMap::new() }
    }
}

impl<T: Copy + Ord> Targets<T> {
    pub fn add(&mut self, target: T) {
        *self.binding_counts.entry(target).or_default() += 1;
    }

    pub fn remove(&mut self, target: T) {
        if let Entry::Occupied(mut count) = self.binding_counts.entry(target) {
            *count.get_mut() -= 1;
            if *count.get() == 0 {
                count.remove();
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.binding_counts.is_empty()
    }

    /// Calls `found` once for each target, in ascending order.
    #[inline]
    pub fn report(&self, found: &mut impl FnMut(T)) {
        self.binding_counts.keys().copied().for_each(found);
    }
}
