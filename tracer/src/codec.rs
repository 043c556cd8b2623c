//! Turns values into bytes and back. The only module that knows bincode; `docs/format.md`
//! specifies the bytes.

use std::cell::Cell;

use bincode::config::{self, Config};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};

/// The most that a length inside the bytes may claim.
const SIZE_LIMIT: usize = 64 << 20;
/// The deepest that lists and records may nest.
const DEPTH_LIMIT: u32 = 32;

fn configuration() -> impl Config {
    config::standard().with_limit::<SIZE_LIMIT>()
}

/// Why bytes are not the encoding of a value.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Malformed(String);

/// Appends the encoding of `value` to `bytes`.
#[inline]
pub fn encode(value: &impl Serialize, bytes: &mut Vec<u8>) {
    /// Unlike a stream, this lets each short write become a plain store.
    struct Tail<'a>(&'a mut Vec<u8>);
    impl bincode::enc::write::Writer for Tail<'_> {
        #[inline(always)]
        fn write(&mut self, bytes: &[u8]) -> Result<(), bincode::error::EncodeError> {
            self.0.extend_from_slice(bytes);
            Ok(())
        }
    }
    bincode::serde::encode_into_writer(value, Tail(bytes), configuration())
        .expect("a vector takes every write");
}

/// Decodes a value from the start of `bytes`, and returns it with the bytes that follow.
pub fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<(T, &'a [u8]), Malformed> {
    match bincode::serde::borrow_decode_from_slice(bytes, configuration()) {
        Ok((value, used)) => Ok((value, &bytes[used..])),
        Err(error) => Err(Malformed(error.to_string())),
    }
}

/// Deserializes the inside of a list or record, and stops before nesting exhausts the stack.
pub(crate) fn nested<'a, D: Deserializer<'a>, T: Deserialize<'a>>(from: D) -> Result<T, D::Error> {
    thread_local!(static DEPTH: Cell<u32> = const { Cell::new(0) });
    let depth = DEPTH.get();
    if depth == DEPTH_LIMIT {
        return Err(D::Error::custom(format!(
            "values nest more than {DEPTH_LIMIT} deep"
        )));
    }
    DEPTH.set(depth + 1);
    let inside = T::deserialize(from);
    DEPTH.set(depth);
    inside
}
