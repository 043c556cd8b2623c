//! Memory for tensor data.

use std::fmt;
use std::ops::{Deref, DerefMut};

use crate::Result;

/// The size of a cache line, and of the widest vector.
const ALIGNMENT: usize = 64;

/// Bytes that are aligned for every element type and vector.
#[derive(Default)]
pub struct Buffer {
    /// Has room to start at the next multiple of the alignment. An allocation with that alignment
    /// would write its zeros, where this one only maps them.
    words: Vec<u64>,
    len: usize,
}

impl Buffer {
    /// `len` zeros. Fails, and does not abort, when there is not that much memory.
    pub fn zeroed(len: usize) -> Result<Self> {
        match bytemuck::try_zeroed_vec(len.saturating_add(ALIGNMENT).div_ceil(8)) {
            Ok(words) => Ok(Self { words, len }),
            Err(()) => Err(error!(Unavailable, "there is no memory for {len} bytes")),
        }
    }

    /// A copy of `bytes`.
    pub fn copy_of(bytes: &[u8]) -> Result<Self> {
        let mut buffer = Self::zeroed(bytes.len())?;
        buffer.copy_from_slice(bytes);
        Ok(buffer)
    }

    /// The greatest length that it can take.
    pub(crate) fn capacity(&self) -> usize {
        (self.words.len() * 8).saturating_sub(ALIGNMENT)
    }

    /// Changes its length within its capacity. New bytes hold whatever they held before.
    pub(crate) fn set_len(&mut self, len: usize) {
        assert!(len <= self.capacity());
        self.len = len;
    }

    fn start(&self) -> usize {
        let gap = self.words.as_ptr().addr().wrapping_neg() % ALIGNMENT;
        gap.min(self.words.len() * 8)
    }
}

impl Clone for Buffer {
    fn clone(&self) -> Self {
        let (words, len) = (vec![0; self.words.len()], self.len);
        let mut copy = Self { words, len };
        copy.copy_from_slice(self);
        copy
    }
}

impl PartialEq for Buffer {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl Eq for Buffer {}

impl Deref for Buffer {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &bytemuck::cast_slice(&self.words)[self.start()..][..self.len]
    }
}

impl DerefMut for Buffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        let start = self.start();
        &mut bytemuck::cast_slice_mut(&mut self.words)[start..][..self.len]
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "<{} bytes>", self.len)
    }
}
