use fastrand::Rng;
use vx_backend::{DataType, ops};

use super::setting::at;
use crate::operations::pick;
use crate::{Array, Problem};

pub fn step(rng: &mut Rng) -> Problem {
    let [features, units, memory] = [(); 3].map(|()| rng.usize(2..=5));
    let (rank, batch, is_biased) = (rng.usize(1..=3), pick(rng, &[1, 1, 3]), rng.bool());
    let (filters, data_type) = (
        rank * units,
        pick(
            rng,
            &[DataType::Float32, DataType::Float32, DataType::Float16],
        ),
    );
    let mut random = |shape: &[usize]| Array::random(rng, shape, data_type, -1.0..=1.0);
    let (input, state) = (
        random(&[features, batch]),
        random(&[memory * filters, batch]),
    );
    let (over_features, over_time) = (random(&[features, filters]), random(&[memory, filters]));
    let bias = is_biased.then(|| random(&[units]));
    let remembered = |age: usize, filter: usize, sample: usize| match age + 1 {
        next if next < memory => state.at(&[filter * memory + age, sample]),
        next if next > memory => 0.0,
        _ => (0..features)
            .map(|at| input.at(&[at, sample]) * over_features.at(&[at, filter]))
            .sum(),
    };
    let output = Array::from_fn(&[units, batch], |index| {
        let term = |tap: Vec<usize>| {
            let filter = index[0] * rank + tap[1];
            remembered(tap[0], filter, index[1]) * over_time.at(&[tap[0], filter])
        };
        Array::indices(&[memory, rank]).map(term).sum::<f64>() + at(&bias, index[0])
    });
    let next = Array::from_fn(&state.shape, |at| {
        remembered(at[0] % memory + 1, at[0] / memory, at[1])
    });
    let op = ops::Svdf {
        rank: rank as i32,
        num_units: units as i32,
        spectrogram_length: memory as i32,
    };
    Problem::new(op)
        .input(input)
        .input(state)
        .constant(over_features)
        .constant(over_time)
        .constant(bias)
        .output(output.fitted(data_type))
        .output(next.fitted(data_type))
        .driver_fault(
            batch > 1,
            "every sample's output comes from the state of the first",
        )
        .driver_fault(
            data_type == DataType::Float16,
            "float16 crashes or fails in Compile",
        )
}
