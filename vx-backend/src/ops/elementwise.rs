//! Arithmetic on two tensors, element by element, with broadcasting.

use vxtrace_tracer::Traceable;

use crate::kernel::{Input, Inputs, Output, Outputs, Shape, Specs, Strided, broadcast_shape};
use crate::registry::Entry;
use crate::{Operator, Result, Signature};

pub(super) const OPERATIONS: &[Entry] =
    &[Entry::of::<Add>(), Entry::of::<Multiply>().also(&["Mul"])];

/// Implements [`Operator`] for an operation that applies a function to pairs of real values.
macro_rules! binary {
    ($name:ident, |$op:pat_param, $a:ident, $b:ident| $function:expr) => {
        impl Operator for $name {
            fn signature(&self) -> Signature {
                Signature::BINARY
            }

            fn infer(&self, inputs: &Specs, _: &Specs) -> Result<Vec<Shape>> {
                Ok(vec![broadcast_shape(&inputs[0].shape, &inputs[1].shape)?])
            }

            fn compute(&self, inputs: &Inputs, outputs: &mut Outputs) -> Result<()> {
                let $op = self;
                combine(&inputs[0], &inputs[1], &mut outputs[0], |$a, $b| $function);
                Ok(())
            }
        }
    };
}

fn combine(a: &Input, b: &Input, output: &mut Output, function: impl Fn(f64, f64) -> f64) {
    let (mut values, others) = (
        broadcast_values(a, &output.shape),
        broadcast_values(b, &output.shape),
    );
    for (value, other) in values.iter_mut().zip(others) {
        *value = function(*value, other);
    }
    output.store(&values);
}

fn broadcast_values(input: &Input, shape: &[usize]) -> Vec<f64> {
    match input.shape == shape {
        true => input.values(),
        false => Strided::dense(&input.shape)
            .broadcast(shape)
            .gather(&input.values()),
    }
}

/// `a + b`.
#[derive(Clone, Debug, PartialEq, Traceable)]
pub struct Add;
binary!(Add, |_, a, b| a + b);

/// `a * b * scale`.
#[derive(Clone, Debug, PartialEq, Traceable)]
#[traced(new(; scale))]
pub struct Multiply {
    /// A further factor.
    #[traced(default = 1.0)]
    pub scale: f32,
}
binary!(Multiply, |op, a, b| a * b * f64::from(op.scale));
