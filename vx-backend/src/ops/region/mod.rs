//! The parts of object detectors that work on boxes.

mod roi;
mod yolo;

pub use roi::{RoiAlign, RoiPool};
pub use yolo::TinyYolov4Postprocess;

use crate::registry::Entry;

pub(super) const OPERATIONS: &[Entry] = &[
    Entry::of::<RoiAlign>().also(&["ROI_Align"]),
    Entry::of::<RoiPool>().also(&["ROI_Pool"]),
    Entry::of::<TinyYolov4Postprocess>().behind("VSI_FEAT_OP_CUSTOM_TINY_YOLOV4_POSTPROCESS"),
];
