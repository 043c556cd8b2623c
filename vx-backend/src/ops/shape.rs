//! Operations that regroup or reorder a tensor's dimensions.

use vxtrace_tracer::Traceable;

use crate::kernel::{Inputs, Outputs, Shape, Specs, Strided, TensorInfo};
use crate::registry::Entry;
use crate::{Operator, Result, Signature};

pub(super) const OPERATIONS: &[Entry] = &[Entry::of::<Transpose>().also(&["Permute"])];

/// Reorders the dimensions.
#[derive(Clone, Debug, PartialEq, Traceable)]
pub struct Transpose {
    /// For each dimension of the output, the dimension of the input that it is.
    pub perm: Vec<u32>,
}

impl Transpose {
    fn view(&self, input: &TensorInfo) -> Result<Strided> {
        let order: Vec<_> = self.perm.iter().map(|&axis| axis as usize).collect();
        let is_permutation =
            order.len() == input.rank() && (0..order.len()).all(|axis| order.contains(&axis));
        ensure!(
            is_permutation,
            "perm {order:?} does not name each dimension of {input} once"
        );
        Ok(Strided::dense(&input.shape).permute(&order))
    }
}

impl Operator for Transpose {
    fn signature(&self) -> Signature {
        Signature::UNARY
    }

    fn infer(&self, inputs: &Specs, _: &Specs) -> Result<Vec<Shape>> {
        Ok(vec![self.view(&inputs[0])?.shape])
    }

    fn compute(&self, inputs: &Inputs, outputs: &mut Outputs) -> Result<()> {
        outputs[0].copy_view(&inputs[0], &self.view(&inputs[0])?);
        Ok(())
    }
}
