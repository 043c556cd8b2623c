//! Tuned helpers: faster kernels that give the bits of the plain ones.

use crate::Result;
use crate::kernel::{Inputs, Outputs};
use crate::model::{Plan, Step};

/// A faster way to compute some operations.
#[derive(Clone, Copy, Debug)]
pub struct Helper {
    /// Its name in logs and in `vxtrace ops`.
    pub name: &'static str,
    /// The kinds of operation that it may apply to.
    pub operations: &'static [&'static str],
    /// Prepares a kernel for the step, or returns `None` where it does not apply.
    pub(super) prepare: fn(&Plan, &Step) -> Option<Box<dyn Kernel>>,
}

/// A kernel that was prepared for one step.
pub(super) trait Kernel: Send {
    fn run(&mut self, inputs: &Inputs, outputs: &mut Outputs) -> Result<()>;
}

/// Every helper. The first that applies is used.
pub const HELPERS: &[Helper] = &[];
