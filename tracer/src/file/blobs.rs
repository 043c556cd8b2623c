//! Remembers where recent blobs are, so that equal data is stored once.

use rustc_hash::FxHashMap;

/// The table holds between this many and twice as many of the blobs last used.
const GENERATION_SIZE: usize = 28_000;

/// The offsets of blobs, by their content hash, in bounded memory.
#[derive(Default)]
pub struct BlobTable {
    young: FxHashMap<u128, u64>,
    old: FxHashMap<u128, u64>,
}

impl BlobTable {
    pub fn find(&mut self, hash: u128) -> Option<u64> {
        if let Some(&offset) = self.young.get(&hash) {
            return Some(offset);
        }
        let offset = *self.old.get(&hash)?;
        self.insert(hash, offset);
        Some(offset)
    }

    pub fn insert(&mut self, hash: u128, offset: u64) {
        if self.young.len() == GENERATION_SIZE {
            std::mem::swap(&mut self.young, &mut self.old);
            self.young.clear();
        }
        self.young.insert(hash, offset);
    }
}
