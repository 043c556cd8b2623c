//! A tensor as lanes: the groups of elements that a reduction or a normalization takes together.

use std::borrow::Cow;

use bytemuck::Pod;

use super::{Input, Output, Real, Shape, Strided};
use crate::DataType;

/// Splits a tensor into lanes, whose elements differ only in their indices along some axes. Both
/// the lanes and the elements of a lane come in the tensor's order.
#[derive(Clone, Debug)]
pub struct Lanes {
    shape: Shape,
    /// The axes along a lane, then the others.
    order: Vec<usize>,
    /// The number of axes along a lane.
    rank: usize,
}

impl Lanes {
    /// The lanes along `axes` of a tensor of this shape. Axes may repeat, or be past the last.
    pub fn new(shape: &[usize], axes: &[usize]) -> Self {
        let (along, across): (Vec<_>, Vec<_>) =
            (0..shape.len()).partition(|axis| axes.contains(axis));
        Self {
            shape: shape.to_vec(),
            rank: along.len(),
            order: [along, across].concat(),
        }
    }

    /// The number of elements in a lane.
    pub fn length(&self) -> usize {
        let along = &self.order[..self.rank];
        along.iter().map(|&axis| self.shape[axis]).product()
    }

    /// A tensor's elements, lane after lane.
    pub fn gather<'a, T: Pod>(&self, elements: &'a [T]) -> Cow<'a, [T]> {
        let view = Strided::dense(&self.shape).permute(&self.order);
        match self.keeps_order() {
            true => elements.into(),
            false => view.gather(elements).into(),
        }
    }

    /// Undoes [`Lanes::gather`].
    pub fn scatter<'a, T: Pod>(&self, lanes: &'a [T]) -> Cow<'a, [T]> {
        if self.keeps_order() {
            return lanes.into();
        }
        let shape: Shape = self.order.iter().map(|&axis| self.shape[axis]).collect();
        let mut inverse: Vec<_> = (0..shape.len()).collect();
        inverse.sort_by_key(|&place| self.order[place]);
        let view = Strided::dense(&shape).permute(&inverse);
        view.gather(lanes).into()
    }

    /// The lanes of `values`, whose `shape` broadcasts to the tensor's, up to where they repeat.
    pub fn broadcast(&self, values: &[f64], shape: &[usize]) -> Vec<f64> {
        let varies = |axis: &usize| shape.get(*axis).is_some_and(|&size| size > 1);
        let end = self
            .order
            .iter()
            .rposition(varies)
            .map_or(0, |last| last + 1);
        Strided::dense(shape)
            .broadcast(&self.shape)
            .permute(&self.order[..end.max(self.rank)])
            .gather(values)
    }

    /// Calls `visit` with the real values of each lane of `input`.
    pub fn for_each(&self, input: &Input, visit: &mut dyn FnMut(&mut [f64])) {
        if input.data_type == DataType::Float32 {
            self.decode::<f32>(input.elements(), f64::from, visit);
        } else if input.element_size() == 1 && !input.quantization.is_per_channel() {
            let values = input.byte_values();
            self.decode(input.bytes, |byte| values[usize::from(byte)], visit);
        } else {
            self.decode(&input.values::<f64>(), |value| value, visit);
        }
    }

    /// Stores in `output` what `change` makes of the real values of each lane of `input`.
    pub fn map(&self, input: &Input, output: &mut Output, change: &mut dyn FnMut(&mut [f64])) {
        match output.data_type.is_float() {
            true => output.store(&self.scatter(&self.changed::<f32>(input, change))),
            false => output.store(&self.scatter(&self.changed::<f64>(input, change))),
        }
    }

    fn changed<R: Real>(&self, input: &Input, change: &mut dyn FnMut(&mut [f64])) -> Vec<R> {
        let mut lanes = Vec::with_capacity(input.count());
        self.for_each(input, &mut |lane| {
            change(lane);
            lanes.extend(lane.iter().map(|&value| R::from_f64(value)));
        });
        lanes
    }

    fn decode<T: Pod>(
        &self,
        elements: &[T],
        value: impl Fn(T) -> f64,
        visit: &mut dyn FnMut(&mut [f64]),
    ) {
        let mut values = Vec::new();
        for lane in self.gather(elements).chunks(self.length()) {
            values.clear();
            values.extend(lane.iter().map(|&element| value(element)));
            visit(&mut values);
        }
    }

    fn keeps_order(&self) -> bool {
        let axes = self.order.iter();
        axes.filter(|&&axis| self.shape[axis] > 1).is_sorted()
    }
}
