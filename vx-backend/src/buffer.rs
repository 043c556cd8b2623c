//! Memory for tensor data.

use std::fmt;
use std::ops::{Deref, DerefMut};

use crate::Result;

/// Bytes that are aligned for every element type.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Buffer {
    words: Vec<u64>,
    len: usize,
}

impl Buffer {
    /// `len` zeros. Fails, and does not abort, when there is not that much memory.
    pub fn zeroed(len: usize) -> Result<Self> {
        match bytemuck::try_zeroed_vec(len.div_ceil(8)) {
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
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &bytemuck::cast_slice(&self.words)[..self.len]
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut bytemuck::cast_slice_mut(&mut self.words)[..self.len]
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "<{} bytes>", self.len)
    }
}
