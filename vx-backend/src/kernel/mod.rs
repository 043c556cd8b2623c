//! What shape rules and kernels are written with: their operands, and the geometry that several
//! families of operations share.

mod encoding;
mod operand;
mod strided;
mod window;

pub use encoding::Real;
pub(crate) use encoding::{pack_nibbles, unpack_nibbles};
pub use operand::{Input, Inputs, Operands, Output, Outputs, Shape, Specs, TensorInfo};
pub use strided::{Strided, broadcast_shape};
pub use window::Window;
