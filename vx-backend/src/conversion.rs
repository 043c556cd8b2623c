//! Between real values and the bytes of a tensor.

use crate::kernel::{Input, Output, TensorInfo, pack_nibbles, unpack_nibbles};
use crate::{Buffer, Result, TensorSpec};

impl TensorSpec {
    /// The bytes in which such a tensor holds these real values: `utils::Float32ToDtype`.
    pub fn quantize(&self, values: &[f32]) -> Result<Vec<u8>> {
        self.check()?;
        let (info, count) = (&TensorInfo::from(self), values.len());
        ensure!(
            count == info.count(),
            "{self} takes {} values, and got {count}",
            info.count()
        );
        let mut bytes = Buffer::zeroed(info.byte_size())?;
        Output {
            info,
            bytes: &mut bytes,
        }
        .store(values);
        Ok(self.pack(&bytes)?.to_vec())
    }

    /// The real values that these bytes of such a tensor stand for: `utils::DtypeToFloat32`.
    pub fn dequantize(&self, bytes: &[u8]) -> Result<Vec<f32>> {
        self.check()?;
        let (size, given) = (self.checked_byte_size()?, bytes.len());
        ensure!(
            given == size,
            "{self} is {size} bytes, and the data is {given}"
        );
        let (info, bytes) = (&TensorInfo::from(self), &self.unpack(bytes)?);
        Ok(Input { info, bytes }.values())
    }

    /// The content of such a tensor as kernels hold it, where a 4-bit element has a byte.
    pub(crate) fn unpack(&self, content: &[u8]) -> Result<Buffer> {
        if self.data_type.bits() >= 8 {
            return Buffer::copy_of(content);
        }
        let info = &TensorInfo::from(self);
        let mut bytes = Buffer::zeroed(info.byte_size())?;
        unpack_nibbles(
            content,
            &mut Output {
                info,
                bytes: &mut bytes,
            },
        );
        Ok(bytes)
    }

    /// The reverse of [`TensorSpec::unpack`].
    pub(crate) fn pack(&self, bytes: &[u8]) -> Result<Buffer> {
        if self.data_type.bits() >= 8 {
            return Buffer::copy_of(bytes);
        }
        let (info, mut content) = (
            &TensorInfo::from(self),
            Buffer::zeroed(self.checked_byte_size()?)?,
        );
        pack_nibbles(&Input { info, bytes }, &mut content);
        Ok(content)
    }
}
