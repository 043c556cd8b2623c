//! A window that slides along one axis, as in convolution and pooling.

use crate::{PadType, Result, RoundType};

/// The positions of a sliding window along one axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    /// The size of the input.
    pub input: usize,
    /// The number of taps.
    pub size: usize,
    /// The distance between positions.
    pub stride: usize,
    /// The distance between taps.
    pub dilation: usize,
    /// The padding before and after the input.
    pub pad: [usize; 2],
    /// The number of positions: the size of the output.
    pub output: usize,
}

impl Window {
    /// The window of an axis that an operation does not have.
    pub const POINT: Self = Self {
        input: 1,
        size: 1,
        stride: 1,
        dilation: 1,
        pad: [0, 0],
        output: 1,
    };

    /// Resolves TIM-VX's parameters. `pad` counts only when `padding` is `Auto` or `None`. A
    /// dilation of 0 means 1, and so does a stride of 0 where the window is the whole input.
    pub fn new(
        input: usize,
        size: usize,
        stride: u32,
        dilation: u32,
        padding: PadType,
        pad: [u32; 2],
        rounding: RoundType,
    ) -> Result<Self> {
        ensure!(size > 0, "the window's size is 0");
        ensure!(stride > 0 || size == input, "the stride is 0");
        let (stride, dilation) = (stride.max(1) as usize, dilation.max(1) as usize);
        let span = (size - 1).saturating_mul(dilation).saturating_add(1);
        ensure!(
            u32::try_from(span).is_ok(),
            "a window of {size} taps with dilation {dilation} is too large"
        );
        let pad = match padding {
            PadType::Auto | PadType::None => pad.map(|amount| amount as usize),
            PadType::Valid => [0, 0],
            PadType::Same => {
                let total =
                    (input.saturating_sub(1) / stride * stride + span).saturating_sub(input);
                [total / 2, total - total / 2]
            }
        };
        let padded = input + pad[0] + pad[1];
        ensure!(
            span <= padded,
            "the window spans {span} elements, and the padded input has {padded}"
        );
        let output = 1 + match rounding {
            RoundType::Floor => (padded - span) / stride,
            RoundType::Ceiling => (padded - span).div_ceil(stride),
        };
        Ok(Self {
            input,
            size,
            stride,
            dilation,
            pad,
            output,
        })
    }

    /// The input index under a tap at a position, or `None` in the padding.
    pub fn source(&self, position: usize, tap: usize) -> Option<usize> {
        (position * self.stride + tap * self.dilation)
            .checked_sub(self.pad[0])
            .filter(|&index| index < self.input)
    }
}
