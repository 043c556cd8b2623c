//! Convolutions. Each of them, and each operation of [`dense`](super::dense), describes itself as
//! a [`Convolution`], which has the one kernel.

mod arithmetic;
mod forward;
mod geometry;
mod kernel;
mod transposed;

pub use forward::{Conv1d, Conv2d, Conv3d, GroupedConv1d, GroupedConv2d};
pub(crate) use kernel::{Convolution, Convolves, WEIGHTED, convolves};
pub use transposed::{DeConv1d, DeConv2d};

use crate::registry::Entry;

pub(super) const OPERATIONS: &[Entry] = &[
    Entry::of::<Conv1d>(),
    Entry::of::<Conv2d>().also(&["Conv", "Convolution", "DepthwiseConv2d"]),
    Entry::of::<Conv3d>(),
    Entry::of::<GroupedConv1d>(),
    Entry::of::<GroupedConv2d>(),
    Entry::of::<DeConv1d>().also(&["TransposeConv1d"]),
    Entry::of::<DeConv2d>().also(&["TransposeConv2d", "ConvTranspose", "Deconvolution"]),
];
