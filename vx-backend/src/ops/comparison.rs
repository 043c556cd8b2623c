//! Comparisons, logic and selection, element by element, with broadcasting. Any value but zero is
//! true, and a true result is 1.

use vxtrace_tracer::Traceable;

use super::elementwise::{binary, broadcast_all};
use crate::kernel::{
    Inputs, Output, Outputs, Shape, Specs, Strided, broadcast_shape, needs_integers,
};
use crate::registry::Entry;
use crate::{Buffer, DataType, Operator, Port, Result, Signature};

pub(super) const OPERATIONS: &[Entry] = &[
    Entry::of::<Greater>(),
    Entry::of::<GreaterOrEqual>().also(&["GreaterEqual"]),
    Entry::of::<Less>(),
    Entry::of::<LessOrEqual>().also(&["LessEqual"]),
    Entry::of::<Equal>(),
    Entry::of::<NotEqual>(),
    Entry::of::<LogicalAnd>().also(&["And"]),
    Entry::of::<LogicalOr>().also(&["Or"]),
    Entry::of::<Select>().also(&["Where"]),
];

/// The types that the driver's logical operations take.
pub(super) const TRUTH_TYPES: &[DataType] = &[DataType::Bool8, DataType::Int8];

/// Declares an operation that compares real values.
macro_rules! relation {
    ($name:ident, $operator:tt) => {
        #[doc = concat!("Whether `a ", stringify!($operator), " b`.")]
        #[derive(Clone, Debug, PartialEq, Traceable)]
        pub struct $name;
        binary!(
            $name,
            |_, a, b| f64::from(a $operator b),
            whole: Some(|a, b| i64::from(a $operator b))
        );
    };
}

relation!(Greater, >);
relation!(GreaterOrEqual, >=);
relation!(Less, <);
relation!(LessOrEqual, <=);
relation!(Equal, ==);
relation!(NotEqual, !=);

/// Whether both `a` and `b` are true.
#[derive(Clone, Debug, PartialEq, Traceable)]
pub struct LogicalAnd;
binary!(LogicalAnd, |_, a, b| f64::from(a != 0.0 && b != 0.0), whole: None, types(TRUTH_TYPES));

/// Whether `a` or `b` is true.
#[derive(Clone, Debug, PartialEq, Traceable)]
pub struct LogicalOr;
binary!(LogicalOr, |_, a, b| f64::from(a != 0.0 || b != 0.0), whole: None, types(TRUTH_TYPES));

/// `a` where `condition` is true, and `b` elsewhere.
#[derive(Clone, Debug, PartialEq, Traceable)]
pub struct Select;

impl Operator for Select {
    fn signature(&self) -> Signature {
        use DataType::{Bool8, Int8, Int16, Uint8};
        const INPUTS: &[Port] = &[
            Port::Required("condition"),
            Port::Required("a"),
            Port::Required("b"),
        ];
        Signature::new(INPUTS).types(&[Bool8, Int8, Uint8, Int16])
    }

    fn infer(&self, inputs: &Specs, _: &Specs) -> Result<Vec<Shape>> {
        Ok(vec![broadcast_all(inputs)?])
    }

    fn compute(&self, inputs: &Inputs, outputs: &mut Outputs) -> Result<()> {
        let (info, output) = (outputs[0].info, &mut outputs[0]);
        let view = |place: usize| Strided::dense(&inputs[place].shape).broadcast(&info.shape);
        let bytes = &mut Buffer::zeroed(info.byte_size())?;
        let mut chosen = Output { info, bytes };
        chosen.copy_view(&inputs[1], &view(1))?;
        output.copy_view(&inputs[2], &view(2))?;

        let (condition, size) = (inputs[0].values::<f32>(), info.element_size());
        let pairs = output.bytes.chunks_mut(size).zip(chosen.bytes.chunks(size));
        for ((element, chosen), place) in pairs.zip(view(0).places()) {
            if condition[place] != 0.0 {
                element.copy_from_slice(chosen);
            }
        }
        Ok(())
    }
}
