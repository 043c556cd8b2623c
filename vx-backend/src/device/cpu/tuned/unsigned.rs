//! One way to see both types of 8-bit tensor.

use crate::DataType;
use crate::kernel::TensorInfo;

/// An 8-bit tensor, seen as unsigned.
#[derive(Clone, Copy, Default)]
pub struct Unsigned {
    /// What turns its elements into unsigned ones, by exclusive or.
    pub flip: u8,
    /// The unsigned element that stands for zero.
    pub zero: u8,
}

impl Unsigned {
    pub fn of(info: &TensorInfo) -> Option<Self> {
        let flip = match info.data_type {
            DataType::Uint8 => 0,
            DataType::Int8 => 0x80,
            _ => return None,
        };
        let quantization = &info.quantization;
        let zero_point = quantization.zero_point(0);
        let zero = zero_point.checked_add(flip.into())?.try_into().ok()?;
        let mut channels = 0..quantization.zero_points.len();
        channels
            .all(|channel| quantization.zero_point(channel) == zero_point)
            .then_some(Self { flip, zero })
    }

    /// The greatest magnitude of an element less the zero point.
    pub fn reach(self) -> u64 {
        self.zero.max(u8::MAX - self.zero).into()
    }

    /// An element less the zero point.
    #[inline(always)]
    pub fn steps(self, element: u8) -> i32 {
        i32::from(element ^ self.flip) - i32::from(self.zero)
    }

    /// The element that is nearest to this many steps.
    #[inline(always)]
    pub fn element(self, steps: i32) -> u8 {
        (steps + i32::from(self.zero)).clamp(0, 255) as u8 ^ self.flip
    }
}
