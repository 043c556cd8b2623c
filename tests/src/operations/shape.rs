use fastrand::Rng;
use vx_backend::ops;

use super::pick;
use crate::{Array, Generator, NUMBERS, Problem, random_shape};

pub const GENERATORS: &[Generator] = &[transpose];

fn transpose(rng: &mut Rng) -> Problem {
    let (shape, data_type) = (random_shape(rng, 1..=4), pick(rng, NUMBERS));
    let input = Array::random(rng, &shape, data_type, -4.0..=4.0);
    let mut order: Vec<_> = (0..shape.len()).collect();
    rng.shuffle(&mut order);
    let transposed: Vec<_> = order.iter().map(|&axis| shape[axis]).collect();
    let expected = Array::from_fn(&transposed, |index| {
        let mut source = vec![0; index.len()];
        order
            .iter()
            .zip(index)
            .for_each(|(&axis, &place)| source[axis] = place);
        input.at(&source)
    });
    let perm = order.iter().map(|&axis| axis as u32).collect();
    let expected = expected.stored_like(&input);
    Problem::new(ops::Transpose { perm })
        .input(input)
        .output(expected)
}
