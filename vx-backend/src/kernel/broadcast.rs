//! Functions of two tensors, element by element, where a dimension of size 1 repeats.

use super::{Input, Output, Shape, Strided, TensorInfo};
use crate::{DataType, Result};

/// The shape that two shapes broadcast to. They are aligned at the innermost dimension.
pub fn broadcast_shape(a: &[usize], b: &[usize]) -> Result<Shape> {
    let size = |axis| match [a, b].map(|shape| shape.get(axis).copied().unwrap_or(1)) {
        [size, 1] | [1, size] => Ok(size),
        [first, second] if first == second => Ok(first),
        _ => Err(error!(
            Invalid,
            "the shapes {a:?} and {b:?} do not broadcast: they differ in dimension {axis}"
        )),
    };
    (0..a.len().max(b.len())).map(size).collect()
}

impl Output<'_> {
    /// Stores `function` of each pair of values of `a` and `b`, which broadcast to its shape.
    pub fn combine(&mut self, a: &Input, b: &Input, function: impl Fn(f64, f64) -> f64) {
        let rows = Rows::new([a, b], &self.shape);
        if [a.data_type, b.data_type, self.data_type] == [DataType::Float32; 3] {
            let function = |a: f32, b: f32| function(a.into(), b.into()) as f32;
            rows.zip(a.elements(), b.elements(), self.elements_mut(), function);
        } else {
            let mut values = vec![0.0; self.count()];
            rows.zip(&a.values(), &b.values(), &mut values, function);
            self.store(&values);
        }
    }

    /// The same as [`Output::combine`], exactly, for tensors of integers.
    pub fn combine_whole(&mut self, a: &Input, b: &Input, function: fn(i64, i64) -> i64) {
        let mut values = vec![0; self.count()];
        Rows::new([a, b], &self.shape).zip(&a.integers(), &b.integers(), &mut values, function);
        self.store_whole(&values);
    }
}

/// The longest runs of a result along which each of two operands either advances or stands still.
struct Rows {
    len: usize,
    /// Whether each operand stands still along a row.
    repeats: [bool; 2],
    /// Where each operand's rows start.
    starts: [Strided; 2],
}

impl Rows {
    fn new(operands: [&TensorInfo; 2], shape: &[usize]) -> Self {
        let repeats_along = |axis| operands.map(|operand| operand.size(axis) == 1);
        let mut axes = (0..shape.len()).filter(|&axis| shape[axis] > 1);
        let repeats = axes.next().map_or([false; 2], repeats_along);
        let end = axes
            .find(|&axis| repeats_along(axis) != repeats)
            .unwrap_or(shape.len());
        let outer: Vec<_> = (end..shape.len()).collect();
        Self {
            len: shape[..end].iter().product(),
            repeats,
            starts: operands.map(|operand| {
                Strided::dense(&operand.shape)
                    .broadcast(shape)
                    .permute(&outer)
            }),
        }
    }

    fn zip<T: Copy>(&self, a: &[T], b: &[T], results: &mut [T], function: impl Fn(T, T) -> T) {
        let starts = self.starts[0].places().zip(self.starts[1].places());
        for (row, (a_start, b_start)) in results.chunks_exact_mut(self.len).zip(starts) {
            let (a, b) = (&a[a_start..], &b[b_start..]);
            match self.repeats {
                [true, _] => fill(row, b.iter().map(|&b| function(a[0], b))),
                [_, true] => fill(row, a.iter().map(|&a| function(a, b[0]))),
                _ => fill(row, a.iter().zip(b).map(|(&a, &b)| function(a, b))),
            }
        }
    }
}

fn fill<T>(row: &mut [T], values: impl Iterator<Item = T>) {
    for (element, value) in row.iter_mut().zip(values) {
        *element = value;
    }
}
