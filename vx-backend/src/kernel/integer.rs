//! Integers that stand for themselves. Only those of `int64` tensors can be too large for an `f64`.

use super::{Inputs, Output, TensorInfo};
use crate::{DataType, Quantization};

/// Whether a kernel must compute in `i64` to be exact: all operands are integers that stand for
/// themselves, and one is an `int64`.
pub fn needs_integers(inputs: &Inputs, output: &TensorInfo) -> bool {
    let operands = || inputs.iter().map(|input| input.info).chain([output]);
    operands().any(|operand| operand.data_type == DataType::Int64)
        && operands().all(|operand| !operand.data_type.is_float() && !operand.is_quantized())
}

impl TensorInfo {
    /// The same without quantization, so that its values are the numbers that it stores.
    pub fn unscaled(&self) -> Self {
        Self {
            quantization: Quantization::default(),
            ..self.clone()
        }
    }
}

impl Output<'_> {
    /// Stores a whole real value in each element, as [`Output::store`] does, but exactly in `int64`.
    pub fn store_whole(&mut self, values: &[i64]) {
        if self.data_type == DataType::Int64 && !self.is_quantized() {
            self.elements_mut().copy_from_slice(values);
        } else {
            self.store(&values.iter().map(|&value| value as f64).collect::<Vec<_>>());
        }
    }
}
