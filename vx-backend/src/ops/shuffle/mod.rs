//! Operations that move blocks of images between their width and height, channels and batch.

mod batch;
mod depth;
mod images;

pub use batch::{Batch2Space, Space2Batch};
pub use depth::{DepthToSpace, DepthToSpaceMode, Reorg, ShuffleChannel, SpaceToDepth};

use crate::registry::Entry;

pub(super) const OPERATIONS: &[Entry] = &[
    Entry::of::<SpaceToDepth>().also(&["Space2Depth"]),
    Entry::of::<DepthToSpace>().also(&["Depth2Space", "PixelShuffle"]),
    Entry::of::<Space2Batch>().also(&["SpaceToBatch"]),
    Entry::of::<Batch2Space>().also(&["BatchToSpace"]),
    Entry::of::<Reorg>(),
    Entry::of::<ShuffleChannel>().also(&["ChannelShuffle"]),
];
