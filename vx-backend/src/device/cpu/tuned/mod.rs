//! Tuned helpers: faster kernels that give the bits of the plain ones.

mod crew;
mod gather;
mod pair;
mod pieces;
mod pool;
mod product;
mod rank;
mod share;
mod table;
mod tuning;
mod unsigned;
mod vector;

pub use tuning::Tuning;

use self::unsigned::Unsigned;
use crate::kernel::{Inputs, Output, TensorInfo};
use crate::model::Step;
use crate::{Op, Operator};

/// A faster way to compute some operations.
#[derive(Clone, Copy, Debug)]
pub struct Helper {
    /// Its name in logs and in `vxtrace ops`.
    pub name: &'static str,
    /// The kinds of operation that it may apply to.
    pub operations: &'static [&'static str],
    /// Prepares a kernel for a step, or returns `None` where it does not apply.
    prepare: fn(&Site) -> Option<Kernel>,
}

/// Every helper. The first that applies is used.
pub const HELPERS: &[Helper] = &[
    product::HELPER,
    share::HELPER,
    table::HELPER,
    pair::HELPER,
    pool::HELPER,
    rank::HELPER,
    pieces::OF_ELEMENTS,
    pieces::OF_LANES,
];

/// A step of a plan, as it is known before any run.
pub(super) struct Site<'a> {
    pub op: &'a Op,
    pub step: &'a Step,
    /// Those of its inputs that are constant.
    pub constants: Inputs<'a>,
    pub tuning: Tuning,
}

/// What was prepared for a step with one output.
pub(super) enum Kernel {
    /// The output has the bytes of the first input, so the two can share them.
    Share,
    Compute(Box<Run>),
}

/// Writes the output, or returns `false` to leave these values to the plain kernel.
type Run = dyn FnMut(&Inputs, &mut Output) -> bool + Send;

impl Site<'_> {
    /// Gives each site its kernel, on several threads where there are many weights to pack.
    pub fn prepare_each(
        sites: &[Self],
        tuning: Tuning,
        kernels: &mut [Option<(&'static str, Kernel)>],
    ) {
        let constants = sites.iter().flat_map(|site| site.constants.iter());
        let bytes: usize = constants.map(|constant| constant.bytes.len()).sum();
        let pairs = sites.iter().zip(kernels);
        // Only much work repays starting the threads, which a small graph may never need.
        match tuning.parts(bytes / 16) {
            1 => pairs.for_each(|(site, kernel)| *kernel = site.prepare()),
            _ => crew::share(pairs, &|(site, kernel)| *kernel = site.prepare()),
        }
    }

    /// The kernel of the first helper that applies, with the helper's name.
    fn prepare(&self) -> Option<(&'static str, Kernel)> {
        if !matches!(self.step.outputs.places(), [Some(_)]) || self.step.has_policy() {
            return None;
        }
        let mut helpers = HELPERS
            .iter()
            .filter(|helper| helper.operations.contains(&self.op.kind()));
        helpers.find_map(|helper| Some((helper.name, (helper.prepare)(self)?)))
    }

    fn input(&self, place: usize) -> &TensorInfo {
        &self.step.inputs[place]
    }

    fn output(&self) -> &TensorInfo {
        &self.step.outputs[0]
    }

    fn parameters<T: Operator>(&self) -> Option<&T> {
        self.op.downcast()
    }
}

impl Kernel {
    /// A kernel that takes all values.
    fn new(mut run: impl FnMut(&Inputs, &mut Output) + Send + 'static) -> Self {
        Self::Compute(Box::new(move |inputs, output| {
            run(inputs, output);
            true
        }))
    }
}
