//! What the end-to-end tests share: random problems with known answers for every operation.

mod array;
pub mod operations;
pub mod playback;
mod problem;

pub use array::{Array, NUMBERS, random_shape};
pub use fastrand::Rng;
pub use problem::{Built, Generator, Mark, Problem};
