//! The Rust types in which tensor data is passed.

use bytemuck::Pod;
use half::f16;

use crate::DataType;

/// A Rust type that holds a tensor's elements. `u8` also serves `Bool8` and the packed 4-bit types.
pub trait Element: Pod {
    /// The data types that it can hold, its own first.
    const DATA_TYPES: &'static [DataType];
}

macro_rules! elements {
    ($($rust:ty: $($data_type:ident)|+),*) => {$(
        impl Element for $rust {
            const DATA_TYPES: &'static [DataType] = &[$(DataType::$data_type),+];
        }
    )*};
}

elements! {
    i8: Int8 | Bool8, u8: Uint8 | Bool8 | Int4 | Uint4, i16: Int16, u16: Uint16, i32: Int32,
    u32: Uint32, i64: Int64, f16: Float16, f32: Float32
}
