//! Activations: a function of each element.

use vxtrace_tracer::Traceable;

use crate::kernel::{Inputs, Outputs, Shape, Specs};
use crate::registry::Entry;
use crate::{Operator, Result, Signature};

pub(super) const OPERATIONS: &[Entry] = &[
    Entry::of::<Relu>(),
    Entry::of::<Relu6>(),
    Entry::of::<LeakyRelu>(),
];

/// Implements [`Operator`] for an operation that applies a function to each real value.
macro_rules! unary {
    ($name:ident, |$op:pat_param, $x:ident| $function:expr) => {
        impl Operator for $name {
            fn signature(&self) -> Signature {
                Signature::UNARY
            }

            fn infer(&self, inputs: &Specs, _: &Specs) -> Result<Vec<Shape>> {
                Ok(vec![inputs[0].shape.clone()])
            }

            fn compute(&self, inputs: &Inputs, outputs: &mut Outputs) -> Result<()> {
                let $op = self;
                outputs[0].map_from(&inputs[0], |$x| $function);
                Ok(())
            }
        }
    };
}

/// `max(x, 0)`.
#[derive(Clone, Debug, PartialEq, Traceable)]
pub struct Relu;
unary!(Relu, |_, x| x.clamp(0.0, f64::INFINITY));

/// `x` clamped to `[0, 6]`.
#[derive(Clone, Debug, PartialEq, Traceable)]
pub struct Relu6;
unary!(Relu6, |_, x| x.clamp(0.0, 6.0));

/// `x`, times `alpha` where it is negative.
#[derive(Clone, Debug, PartialEq, Traceable)]
pub struct LeakyRelu {
    /// The slope below zero.
    pub alpha: f32,
}
unary!(LeakyRelu, |op, x| if x < 0.0 {
    x * f64::from(op.alpha)
} else {
    x
});
