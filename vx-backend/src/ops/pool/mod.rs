//! Pooling: one value for each position of a window that slides over each channel.

mod argmax;
mod pooling;
mod summary;

pub use argmax::{MaxUnpool2d, MaxpoolGrad, MaxpoolWithArgmax, MaxpoolWithArgmax2};
pub(crate) use summary::as_pooling;
pub use summary::{MaxPool3d, Pool1d, Pool2d};

use crate::registry::Entry;

pub(super) const OPERATIONS: &[Entry] = &[
    Entry::of::<Pool1d>(),
    Entry::of::<Pool2d>().also(&["Pool", "Pooling"]),
    Entry::of::<MaxPool3d>().behind("VSI_FEAT_OP_MAX_POOL3D"),
    Entry::of::<MaxpoolWithArgmax>(),
    Entry::of::<MaxpoolWithArgmax2>().behind("VSI_FEAT_OP_MAXPOOLWITHARGMAX"),
    Entry::of::<MaxpoolGrad>().behind("VSI_FEAT_OP_MAXPOOLWITHARGMAX"),
    Entry::of::<MaxUnpool2d>(),
];
