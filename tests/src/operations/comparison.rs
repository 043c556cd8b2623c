use std::cmp::Ordering;

use fastrand::Rng;
use vx_backend::{DataType, Op, Quantization, ops};

use super::elementwise::operand_shapes;
use super::pick;
use crate::{Array, Generator, NUMBERS, Problem};

pub const GENERATORS: &[Generator] = &[
    |rng| relation(rng, ops::Greater, Ordering::is_gt),
    |rng| relation(rng, ops::GreaterOrEqual, Ordering::is_ge),
    |rng| relation(rng, ops::Less, Ordering::is_lt),
    |rng| relation(rng, ops::LessOrEqual, Ordering::is_le),
    |rng| relation(rng, ops::Equal, Ordering::is_eq),
    |rng| relation(rng, ops::NotEqual, Ordering::is_ne),
    |rng| logical(rng, ops::LogicalAnd, f64::min),
    |rng| logical(rng, ops::LogicalOr, f64::max),
    select,
];

/// A `bool8` array of which about this share is true.
pub(super) fn truths(rng: &mut Rng, shape: &[usize], share: f64) -> Array {
    Array::from_fn(shape, |_| f64::from(rng.f64() < share)).fitted(DataType::Bool8)
}

/// Compares a few whole numbers, so that many are equal although their encodings differ.
fn relation(rng: &mut Rng, op: impl Into<Op>, holds: fn(Ordering) -> bool) -> Problem {
    let (shapes, shape) = operand_shapes(rng);
    let data_type = pick(rng, &[NUMBERS, &[DataType::Int32]].concat());
    let [a, b] = shapes.map(|shape| {
        let quantization = match data_type {
            DataType::Uint8 => Quantization::asymmetric(pick(rng, &[0.5, 0.25]), rng.i32(20..200)),
            DataType::Int8 | DataType::Int16 => Quantization::dynamic_fixed_point(rng.i8(0..4)),
            _ => Quantization::default(),
        };
        Array::from_fn(&shape, |_| rng.i32(-2..=2).into()).stored_as(data_type, quantization)
    });
    let expected = Array::from_fn(&shape, |index| {
        holds(a.at(index).total_cmp(&b.at(index))).into()
    });
    Problem::new(op)
        .input(a)
        .input(b)
        .output(expected.fitted(DataType::Bool8))
}

fn logical(rng: &mut Rng, op: impl Into<Op>, formula: fn(f64, f64) -> f64) -> Problem {
    let (shapes, shape) = operand_shapes(rng);
    let [a, b] = shapes.map(|shape| truths(rng, &shape, 0.5));
    let expected = Array::from_fn(&shape, |index| formula(a.at(index), b.at(index)));
    Problem::new(op)
        .input(a)
        .input(b)
        .output(expected.fitted(DataType::Bool8))
}

fn select(rng: &mut Rng) -> Problem {
    let (([condition, a, b], shape), data_type) = (operand_shapes(rng), pick(rng, NUMBERS));
    let condition = truths(rng, &condition, 0.5);
    let [a, b] = [a, b].map(|shape| Array::random(rng, &shape, data_type, -4.0..=4.0));
    let expected = Array::from_fn(&shape, |index| {
        [&b, &a][condition.at(index) as usize].at(index)
    });
    // The driver wraps what the output cannot hold, so the output has room to spare.
    let encoding = Array::from_fn(&[2], |index| [-4.5, 4.5][index[0]]).fitted(data_type);
    Problem::new(ops::Select)
        .input(condition)
        .input(a)
        .input(b)
        .output(expected.stored_like(&encoding))
}
