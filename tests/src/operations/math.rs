use std::f64::consts::{E, FRAC_PI_2};
use std::ops::RangeInclusive;

use fastrand::Rng;
use vx_backend::DataType::{Bool8, Float16, Float32, Int8, Int16, Int32, Uint8};
use vx_backend::{Op, Quantization, ops};

use super::comparison::truths;
use super::pick;
use crate::{Array, Generator, NUMBERS, Problem, random_shape};

pub const GENERATORS: &[Generator] = &[
    data_convert,
    cast,
    |rng| unary(rng, ops::Neg, -8.0..=8.0, |x| 0.0 - x),
    |rng| unary(rng, ops::Abs, -8.0..=8.0, |x| x.max(-x)),
    |rng| unary(rng, ops::Square, -8.0..=8.0, |x| x.powi(2)),
    |rng| unary(rng, ops::Sqrt, 0.0..=30.0, |x| x.powf(0.5)),
    |rng| unary(rng, ops::Rsqrt, 0.5..=30.0, |x| x.powf(-0.5)),
    |rng| unary(rng, ops::Rcp, 0.5..=8.0, |x| x.powi(-1)),
    |rng| unary(rng, ops::Exp, -3.0..=3.0, |x| E.powf(x)),
    |rng| unary(rng, ops::Log, 0.2..=20.0, |x| x.log2() / E.log2()),
    |rng| rounding(rng, ops::Floor, |x| x - x.rem_euclid(1.0)),
    |rng| rounding(rng, ops::Ceil, |x| x + (-x).rem_euclid(1.0)),
    |rng| {
        rounding(rng, ops::Round, |x| match x.fract().abs() {
            0.5 => 2.0 * (x / 2.0).round(),
            _ => x.round(),
        })
    },
    logical_not,
    |rng| unary(rng, ops::Sin, -6.0..=6.0, f64::sin),
    |rng| newer(unary(rng, ops::Cos, -6.0..=6.0, |x| (FRAC_PI_2 - x).sin())),
    |rng| newer(unary(rng, ops::Tan, -1.3..=1.3, |x| x.sin() / x.cos())),
    |rng| newer(unary(rng, ops::ATan, -6.0..=6.0, |x| x.atan2(1.0))),
    |rng| {
        let formula = |x: f64| ((1.0 + x) / (1.0 - x)).ln() / 2.0;
        newer(unary(rng, ops::ATanh, -0.9..=0.9, formula))
    },
    |rng| {
        let formula = |x: f64| (x + (x * x - 1.0).sqrt()).ln();
        newer(unary(rng, ops::ACosh, 1.1..=9.0, formula))
    },
];

/// A function of each element of a tensor with values in `domain`.
pub(super) fn unary(
    rng: &mut Rng,
    op: impl Into<Op>,
    domain: RangeInclusive<f64>,
    formula: impl Fn(f64) -> f64,
) -> Problem {
    let (shape, data_type) = (random_shape(rng, 1..=4), pick(rng, NUMBERS));
    let input = Array::random(rng, &shape, data_type, domain);
    let expected = Array::from_fn(&shape, |index| formula(input.at(index)));
    Problem::new(op)
        .input(input)
        .output(expected.fitted(data_type))
        .driver_imprecise(
            data_type == Int16,
            1.5e-3,
            "int16 functions keep about as many bits as float16",
        )
}

fn newer(problem: Problem) -> Problem {
    problem.driver_unsupported(true, "the operation needs a newer TIM-VX")
}

/// Rounds multiples of a quarter, so that whole numbers and ties are common.
fn rounding(rng: &mut Rng, op: impl Into<Op>, formula: fn(f64) -> f64) -> Problem {
    let (shape, data_type) = (random_shape(rng, 1..=4), pick(rng, NUMBERS));
    let quantization = match data_type {
        Float32 | Float16 => Quantization::default(),
        Uint8 => Quantization::asymmetric(0.25, 100),
        _ => Quantization::dynamic_fixed_point(2),
    };
    let input = Array::from_fn(&shape, |_| f64::from(rng.i32(-30..30)) / 4.0)
        .stored_as(data_type, quantization);
    let expected = Array::from_fn(&shape, |index| formula(input.at(index)));
    let expected = match data_type {
        // The driver takes no mix of fixed point and asymmetric.
        Int8 => expected.stored_as(Int8, Quantization::dynamic_fixed_point(3)),
        _ => expected.fitted(data_type),
    };
    Problem::new(op).input(input).output(expected)
}

fn data_convert(rng: &mut Rng) -> Problem {
    let (shape, from, to) = (
        random_shape(rng, 1..=4),
        pick(rng, NUMBERS),
        pick(rng, NUMBERS),
    );
    let input = Array::random(rng, &shape, from, -8.0..=8.0);
    // The output's range may be too narrow, so that it saturates.
    let reach = pick(rng, &[4.0, 10.0]);
    let encoding = Array::random(rng, &[9], to, -reach..=reach);
    Problem::new(ops::DataConvert)
        .input(input.clone())
        .output(input.stored_like(&encoding))
}

fn cast(rng: &mut Rng) -> Problem {
    let types = [Float32, Float16, Int32, Int16, Int8, Uint8, Bool8];
    let (shape, from) = (random_shape(rng, 1..=4), pick(rng, &types));
    let (to, reach) = (pick(rng, &types), pick(rng, &[2.0, 400.0]));
    let input = Array::from_fn(&shape, |_| reach * (2.0 * rng.f64() - 1.0))
        .stored_as(from, Quantization::default())
        .rounded();
    let expected = Array::from_fn(&shape, |index| match (to, to.range()) {
        (Bool8, _) => f64::from(input.at(index) != 0.0),
        (_, Some((least, greatest))) => (input.at(index) as i64).clamp(least, greatest) as f64,
        (_, None) => input.at(index),
    });
    Problem::new(ops::Cast)
        .input(input)
        .output(expected.stored_as(to, Quantization::default()))
        .driver_fault(
            from == Int32 && to == Bool8,
            "int32 to bool8 keeps the low byte, such as 38, and not 0 or 1",
        )
}

fn logical_not(rng: &mut Rng) -> Problem {
    let shape = random_shape(rng, 1..=4);
    let input = truths(rng, &shape, 0.5);
    let expected = Array::from_fn(&shape, |index| 1.0 - input.at(index)).stored_like(&input);
    Problem::new(ops::LogicalNot).input(input).output(expected)
}
