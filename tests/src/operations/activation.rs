use fastrand::Rng;
use vx_backend::{Op, ops};

use super::pick;
use crate::{Array, Generator, NUMBERS, Problem, random_shape};

pub const GENERATORS: &[Generator] = &[
    |rng| unary(rng, ops::Relu, |x| if x > 0.0 { x } else { 0.0 }),
    |rng| unary(rng, ops::Relu6, |x| (x.abs() - (x - 6.0).abs() + 6.0) / 2.0),
    |rng| {
        let alpha = rng.f32();
        unary(rng, ops::LeakyRelu { alpha }, |x| {
            x.max(x * f64::from(alpha))
        })
    },
];

fn unary(rng: &mut Rng, op: impl Into<Op>, formula: impl Fn(f64) -> f64) -> Problem {
    let (shape, data_type) = (random_shape(rng, 1..=4), pick(rng, NUMBERS));
    let input = Array::random(rng, &shape, data_type, -8.0..=8.0);
    let expected = Array::from_fn(&shape, |index| formula(input.at(index)));
    Problem::new(op)
        .input(input)
        .output(expected.fitted(data_type))
}
