use fastrand::Rng;
use vx_backend::{Op, ops};

use super::pick;
use crate::{Array, Generator, NUMBERS, Problem, random_shape};

pub const GENERATORS: &[Generator] = &[
    |rng| binary(rng, ops::Add, |a, b| a + b),
    |rng| {
        let scale = pick(rng, &[1.0, 0.5, 3.0]);
        binary(rng, ops::Multiply { scale }, |a, b| {
            a * b * f64::from(scale)
        })
    },
];

fn binary(rng: &mut Rng, op: impl Into<Op>, formula: impl Fn(f64, f64) -> f64) -> Problem {
    let (shape, data_type) = (random_shape(rng, 1..=4), pick(rng, NUMBERS));
    let rank = rng.usize(1..=shape.len());
    let smaller: Vec<_> = shape[..rank]
        .iter()
        .map(|&size| pick(rng, &[size, size, 1]))
        .collect();
    let mut operands =
        [&shape, &smaller].map(|shape| Array::random(rng, shape, data_type, -4.0..=4.0));
    rng.shuffle(&mut operands);
    let [a, b] = operands;
    let expected = Array::from_fn(&shape, |index| formula(a.at(index), b.at(index)));
    Problem::new(op)
        .input(a)
        .input(b)
        .output(expected.fitted(data_type))
}
