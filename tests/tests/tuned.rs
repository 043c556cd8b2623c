//! Tuned helpers give the bits of the plain kernels, with every kind of vector and however the
//! work is cut up.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use vx_backend::device::cpu::{Cpu, tuned::Tuning};
use vx_backend::{Context, DataType, f16};
use vxtrace_tests::Problem;
use vxtrace_tests::operations::problems;

fn solve(problem: &Problem, tuning: Option<Tuning>) -> Vec<Vec<u8>> {
    let context = Context::with_device(Arc::new(Cpu { tuning }));
    let mut outputs = problem.solve(&context).unwrap();
    for (bytes, array) in outputs.iter_mut().zip(problem.outputs.iter().flatten()) {
        for element in bytes.chunks_mut(array.data_type.bits().div_ceil(8)) {
            let is_nan = match array.data_type {
                DataType::Float32 => bytemuck::pod_read_unaligned::<f32>(element).is_nan(),
                DataType::Float16 => bytemuck::pod_read_unaligned::<f16>(element).is_nan(),
                _ => false,
            };
            if is_nan {
                element.fill(u8::MAX);
            }
        }
    }
    outputs
}

#[test]
fn every_operation_has_the_plain_bits() {
    let pool = rayon::ThreadPoolBuilder::new()
        .num_threads(3)
        .build()
        .unwrap();
    let mut failures = BTreeMap::new();
    for (seed, problem) in problems(0..40) {
        let plain = solve(&problem, None);
        for tuning in Tuning::levels()
            .into_iter()
            .flat_map(|tuning| [tuning, tuning.in_pieces()])
        {
            let tuned = catch_unwind(AssertUnwindSafe(|| {
                pool.install(|| solve(&problem, Some(tuning)))
            }));
            if tuned.ok().as_ref() != Some(&plain) {
                let failure = format!("seed {seed}, {tuning:?}: {}", problem.summary());
                failures.entry(problem.op.kind()).or_insert(failure);
            }
        }
    }
    assert!(failures.is_empty(), "{failures:#?}");
}
