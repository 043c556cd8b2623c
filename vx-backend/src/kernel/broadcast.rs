//! Functions of two tensors, element by element, where a dimension of size 1 repeats.

use super::encoding::STRETCH;
use super::loops::{map_into, update_with, zip_into};
use super::stream::Stream;
use super::{Input, Inputs, Output, Shape, Strided, TensorInfo};
use crate::{DataType, Result};

/// The shortest rows that repay a loop of their own.
const LONG: usize = 8;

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
    pub fn combine(&mut self, a: &Input, b: &Input, function: impl Fn(f64, f64) -> f64 + Copy) {
        if [a.data_type, b.data_type, self.data_type] == [DataType::Float32; 3] {
            let rows = Rows::new([a, b], &self.shape);
            if rows.len >= LONG || rows.starts.is_none() {
                return rows.zip(
                    a.elements(),
                    b.elements(),
                    self.elements_mut(),
                    #[inline(always)]
                    move |a: f32, b: f32| function(a.into(), b.into()) as f32,
                );
            }
        }
        self.fold([a, b].into_iter(), &|a, b| update_with(a, b, function));
    }

    /// Stores the sum of the values of `inputs`, which broadcast to its shape, added in order.
    pub fn sum(&mut self, inputs: &Inputs) {
        self.fold(inputs.iter(), &|a, b| update_with(a, b, |a, b| a + b));
    }

    /// Stores the values of the first input, after `step` has updated them with each other one's.
    fn fold<'a>(&mut self, inputs: impl Iterator<Item = &'a Input<'a>>, step: &Step) {
        let streams = inputs.map(|input| Stream::broadcast(input, &self.shape));
        let (streams, count) = (streams.collect::<Vec<_>>(), self.count());
        let (mut results, mut others) = ([0.0; STRETCH], [0.0; STRETCH]);
        for start in (0..count).step_by(STRETCH) {
            let len = STRETCH.min(count - start);
            streams[0].read(start, &mut results[..len]);
            for stream in &streams[1..] {
                stream.read(start, &mut others[..len]);
                step(&mut results[..len], &others[..len]);
            }
            self.write(start, &results[..len]);
        }
    }

    /// The same as [`Output::combine`], exactly, for tensors of integers.
    pub fn combine_whole(&mut self, a: &Input, b: &Input, function: fn(i64, i64) -> i64) {
        let mut values = vec![0; self.count()];
        Rows::new([a, b], &self.shape).zip(&a.integers(), &b.integers(), &mut values, function);
        self.store_whole(&values);
    }
}

type Step<'a> = dyn Fn(&mut [f64], &[f64]) + 'a;

/// The longest runs of a result along which each of two operands either advances or stands still.
struct Rows {
    len: usize,
    /// Whether each operand stands still along a row.
    repeats: [bool; 2],
    /// Where each operand's rows start, if there are several.
    starts: Option<[Strided; 2]>,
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
        let starts = |operand: &TensorInfo| {
            Strided::dense(&operand.shape)
                .broadcast(shape)
                .permute(&outer)
        };
        Self {
            len: shape[..end].iter().product(),
            repeats,
            starts: (!outer.is_empty()).then(|| operands.map(starts)),
        }
    }

    fn zip<T: Copy>(
        &self,
        a: &[T],
        b: &[T],
        results: &mut [T],
        function: impl Fn(T, T) -> T + Copy,
    ) {
        self.for_each(&mut |start, [a_start, b_start]| {
            let (row, a, b) = (
                &mut results[start..][..self.len],
                &a[a_start..],
                &b[b_start..],
            );
            let (first_a, first_b) = (a[0], b[0]);
            match self.repeats {
                [true, _] => map_into(
                    b,
                    row,
                    #[inline(always)]
                    move |b| function(first_a, b),
                ),
                [_, true] => map_into(
                    a,
                    row,
                    #[inline(always)]
                    move |a| function(a, first_b),
                ),
                _ => zip_into(a, b, row, function),
            }
        });
    }

    /// Calls `visit` with where each row starts in the result and in the operands.
    fn for_each(&self, visit: &mut dyn FnMut(usize, [usize; 2])) {
        let Some([a, b]) = &self.starts else {
            return visit(0, [0, 0]);
        };
        for (row, starts) in a.places().zip(b.places()).enumerate() {
            visit(row * self.len, starts.into());
        }
    }
}
