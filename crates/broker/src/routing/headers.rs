//! The headers exchange: a binding matches when its arguments fit the message's headers.
//!
//! Keys play no part. Bindings with the same [`Pattern`] share it, so it is tested once.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use super::pattern::{BindingError, Pattern};
use super::targets::Targets;
use crate::fields::{Table, TableView};

#[derive(Debug)]
pub struct Headers<T> {
    /// Holds only patterns that are bound.
    patterns: BTreeMap<Pattern, Targets<T>>,
}

impl<T: Copy + Ord> Headers<T> {
    pub fn new() -> Self {
        Self { patterns: BTreeMap::new() }
    }

    pub fn bind(&mut self, arguments: &Table, target: T) -> Result<(), BindingError> {
        self.patterns.entry(Pattern::new(arguments)?).or_default().add(target);
        Ok(())
    }

    pub fn unbind(&mut self, arguments: &Table, target: T) {
        let Ok(pattern) = Pattern::new(arguments) else { return };
        let Entry::Occupied(mut targets) = self.patterns.entry(pattern) else { return };
        targets.get_mut().remove(target);
        if targets.get().is_empty() {
            targets.remove();
        }
    }

    pub fn route(&self, headers: TableView<'_>, found: &mut impl FnMut(T)) {
        for (pattern, targets) in &self.patterns {
            if pattern.matches(headers) {
                targets.report(found);
            }
        }
    }
}
