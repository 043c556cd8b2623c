//! A family of operations.

use crate::registry::Entry;

pub(super) const OPERATIONS: &[Entry] = &[];
