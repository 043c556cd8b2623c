//! The driver computes nothing in `int64`, so on `npu` such tensors are `int32`.

use std::borrow::Cow;

use vx_backend::{Context, DataType};

use crate::Result;

/// The widest integers of a device.
#[derive(Clone, Copy, PartialEq)]
pub enum Width {
    Bits32,
    Bits64,
}

impl Width {
    pub fn of(context: &Context) -> Self {
        match context.identity().device.as_str() {
            "npu" => Self::Bits32,
            _ => Self::Bits64,
        }
    }

    /// The type that stands for one of the model's.
    pub fn data_type(self, data_type: DataType) -> DataType {
        match (self, data_type) {
            (Self::Bits32, DataType::Int64) => DataType::Int32,
            _ => data_type,
        }
    }

    /// A model's elements as the device takes them.
    pub fn narrow(self, data_type: DataType, bytes: &[u8]) -> Result<Cow<'_, [u8]>> {
        if self.data_type(data_type) == data_type {
            return Ok(bytes.into());
        }
        let narrow = |&bytes| {
            let number = i64::from_le_bytes(bytes);
            let fitting = i32::try_from(number).map(i32::to_le_bytes);
            fitting.map_err(|_| invalid!("the device has no int64, and {number} is outside int32"))
        };
        let numbers: Result<Vec<_>> = bytes.as_chunks().0.iter().map(narrow).collect();
        Ok(numbers?.into_flattened().into())
    }

    /// The device's elements in the model's type.
    pub fn widen(self, data_type: DataType, bytes: Vec<u8>) -> Vec<u8> {
        if self.data_type(data_type) == data_type {
            return bytes;
        }
        let widen = |&bytes| i64::from(i32::from_le_bytes(bytes)).to_le_bytes();
        bytes.as_chunks().0.iter().flat_map(widen).collect()
    }
}
