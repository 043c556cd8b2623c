//! Operations that leave their input's bytes as they are.

use super::{Helper, Kernel, Site};
use crate::ops::Transpose;

pub const HELPER: Helper = Helper {
    name: "share",
    operations: &[
        "Reshape",
        "Squeeze",
        "DataConvert",
        "Transpose",
        "Concat",
        "Stack",
        "Unstack",
        "Split",
        "Pad",
        "PadV2",
    ],
    prepare,
};

fn prepare(site: &Site) -> Option<Kernel> {
    let (input, output) = (site.input(0), site.output());
    let keeps_order = site.parameters::<Transpose>().is_none_or(|transpose| {
        let moved = transpose.perm.iter();
        moved
            .filter(|&&axis| input.size(axis as usize) > 1)
            .is_sorted()
    });
    (input.count() == output.count() && input.encodes_like(output) && keeps_order)
        .then_some(Kernel::Share)
}
