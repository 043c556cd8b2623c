//! Another problem, compiled to a binary.

use fastrand::Rng;
use vx_backend::{Context, TensorAttribute, ops};

use super::{convolution, elementwise, pick};
use crate::{Generator, Problem};

pub(super) const GENERATORS: &[Generator] = &[nbg];

fn nbg(rng: &mut Rng) -> Problem {
    let family = pick(rng, &[elementwise::GENERATORS, convolution::GENERATORS]);
    let inner = pick(rng, family)(rng);
    let graph = inner.build(&Context::on("cpu").unwrap()).unwrap().graph;
    let mut inputs = inner.inputs;
    inputs.retain(|input| matches!(input, Some((_, TensorAttribute::Input))));
    let op = ops::NBG {
        binary: graph.compile_to_binary().unwrap(),
        input_count: inputs.len(),
        output_count: inner.outputs.len(),
    };
    let problem = Problem {
        inputs,
        outputs: inner.outputs,
        tolerance: inner.tolerance,
        ..Problem::new(op)
    };
    problem.driver_unsupported(true, "the binary is one that `cpu` compiled")
}
