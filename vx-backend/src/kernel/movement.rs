//! Moving elements without looking at them: one piece of code serves every type, and keeps bits.

use bytemuck::Pod;

use super::{Input, Output, TensorInfo};
use crate::{Buffer, Result};

/// A way to fill a tensor with the elements of others.
pub trait Movement {
    /// Writes every element of `target`. Those that come from no source are `filler`.
    fn apply<T: Pod>(&self, sources: &[&[T]], filler: T, target: &mut [T]);
}

impl Output<'_> {
    /// Takes the values that `movement` picks from `inputs`, bit for bit from those that encode as
    /// this does. `filler` is a real value.
    pub fn rearrange(
        &mut self,
        inputs: &[Input],
        filler: f64,
        movement: &impl Movement,
    ) -> Result<()> {
        if self.quantization.is_per_channel() {
            let values: Vec<Vec<f64>> = inputs.iter().map(Input::values).collect();
            let sources: Vec<_> = values.iter().map(Vec::as_slice).collect();
            let mut moved = vec![0.0; self.count()];
            movement.apply(&sources, filler, &mut moved);
            self.store(&moved);
            return Ok(());
        }
        // A few rows of a large table are converted after they are picked.
        if let [input] = inputs
            && !self.encodes_like(input)
            && !input.quantization.is_per_channel()
            && input.count() > self.count()
            && filler == 0.0
        {
            let info = &input.with_shape(&self.shape);
            let bytes = &written(info, |moved| moved.rearrange(inputs, filler, movement))?;
            self.copy_from(&Input { info, bytes });
            return Ok(());
        }

        let converted = inputs.iter().map(|input| self.converted(input));
        let converted = converted.collect::<Result<Vec<_>>>()?;
        let sources = inputs.iter().zip(&converted);
        let sources = sources.map(|(input, converted)| converted.as_deref().unwrap_or(input.bytes));
        match self.element_size() {
            1 => self.move_as::<u8>(sources, filler, movement),
            2 => self.move_as::<u16>(sources, filler, movement),
            4 => self.move_as::<u32>(sources, filler, movement),
            _ => self.move_as::<u64>(sources, filler, movement),
        }
        Ok(())
    }

    /// The elements of `input` in this tensor's encoding, unless they are in it already.
    fn converted(&self, input: &Input) -> Result<Option<Buffer>> {
        let convert = |converted: &mut Output| {
            converted.copy_from(input);
            Ok(())
        };
        (!self.encodes_like(input))
            .then(|| written(&self.with_shape(&input.shape), convert))
            .transpose()
    }

    fn move_as<'a, T: Pod>(
        &mut self,
        sources: impl Iterator<Item = &'a [u8]>,
        filler: f64,
        movement: &impl Movement,
    ) {
        let mut encoded = T::zeroed();
        let (info, bytes) = (self.info, bytemuck::bytes_of_mut(&mut encoded));
        Output { info, bytes }.store(&[filler]);
        let sources: Vec<&[T]> = sources.map(bytemuck::cast_slice).collect();
        movement.apply(&sources, encoded, self.elements_mut());
    }
}

impl TensorInfo {
    fn with_shape(&self, shape: &[usize]) -> Self {
        Self {
            shape: shape.to_vec(),
            ..self.clone()
        }
    }
}

/// The bytes of a temporary tensor.
fn written(info: &TensorInfo, write: impl FnOnce(&mut Output) -> Result<()>) -> Result<Buffer> {
    let mut buffer = Buffer::zeroed(info.byte_size())?;
    let bytes = &mut buffer;
    write(&mut Output { info, bytes })?;
    Ok(buffer)
}
