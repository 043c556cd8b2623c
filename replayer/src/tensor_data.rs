//! The content of a tensor, as numbers and as a `.npy` file.

use std::fs;
use std::path::Path;

use npyz::WriterBuilder;
use vx_backend::kernel::{Input, Output, TensorInfo, unpack_nibbles};
use vx_backend::{Buffer, DataType, TensorSpec};

use crate::{Error, Result, Staging};

/// A tensor's elements. One of 4 bits takes a byte.
#[derive(Clone, Debug)]
pub struct TensorData {
    info: TensorInfo,
    buffer: Buffer,
}

impl TensorData {
    /// The tensor that the start of `bytes` holds.
    pub fn new(spec: &TensorSpec, bytes: &[u8]) -> Result<Self> {
        let Some(bytes) = bytes.get(..spec.byte_size() as usize) else {
            let size = bytes.len();
            return Err(Error::Refused(format!(
                "{size} bytes are too few for {spec}"
            )));
        };
        let info = TensorInfo::from(spec);
        let mut buffer = Buffer::zeroed(info.byte_size())?;
        if spec.data_type.bits() == 4 && !bytes.is_empty() {
            let mut output = Output {
                info: &info,
                bytes: &mut buffer,
            };
            unpack_nibbles(bytes, &mut output);
        } else {
            buffer.copy_from_slice(bytes);
        }
        Ok(Self { info, buffer })
    }

    /// A copy of an operand.
    pub fn copy_of(input: &Input) -> Result<Self> {
        Ok(Self {
            info: input.info.clone(),
            buffer: Buffer::copy_of(input.bytes)?,
        })
    }

    /// The tensor as a kernel sees it, which gives its type, shape and real values.
    pub fn as_input(&self) -> Input<'_> {
        Input {
            info: &self.info,
            bytes: &self.buffer,
        }
    }

    /// The numbers as they are stored, with no scale or zero point applied.
    pub fn stored(&self) -> Vec<f64> {
        let info = &TensorInfo::new(self.info.data_type, self.info.shape.clone());
        let bytes = &self.buffer;
        Input { info, bytes }.values()
    }

    /// The coordinates of an element, innermost first.
    pub fn coordinates(&self, mut index: usize) -> Vec<usize> {
        let coordinate = |size: &usize| {
            let within = index % size;
            index /= size;
            within
        };
        self.info.shape.iter().map(coordinate).collect()
    }

    /// The content of a `.npy` file: the stored type, and the shape reversed into numpy's order.
    pub fn to_npy(&self) -> Vec<u8> {
        let kind = match self.info.data_type {
            DataType::Bool8 => 'b',
            DataType::Float16 | DataType::Float32 => 'f',
            other if other.range().is_some_and(|(least, _)| least < 0) => 'i',
            _ => 'u',
        };
        let size = self.info.element_size();
        let name = format!("{}{kind}{size}", if size == 1 { '|' } else { '<' });
        let shape = Vec::from_iter(self.info.shape.iter().rev().map(|&size| size as u64));
        let mut file = (npyz::WriteOptions::new_header_only())
            .dtype(npyz::DType::Plain(
                name.parse().expect("numpy has the type"),
            ))
            .shape(&shape)
            .writer(Vec::new())
            .write_header_only()
            .expect("a vector takes every write");
        file.extend_from_slice(&self.buffer);
        file
    }
}

/// A folder of `0.npy`, `1.npy` and so on. It changes only when it is committed.
#[derive(Debug)]
pub struct OutputFolder {
    staging: Staging,
    count: usize,
}

impl OutputFolder {
    /// Prepares to write to `folder`.
    pub fn new(folder: &Path) -> Result<Self> {
        let staging = Staging::new(folder)?;
        Ok(Self { staging, count: 0 })
    }

    /// Adds the next file.
    pub fn push(&mut self, tensor: &TensorData) -> Result<()> {
        self.count += 1;
        (self.staging).write(&format!("{}.npy", self.count - 1), tensor.to_npy())
    }

    /// Replaces the numbered files of the folder with those that were added.
    pub fn commit(self) -> Result<()> {
        let folder = self.staging.target().to_owned();
        self.staging.replace()?;
        let later = (self.count..).map(|number| folder.join(format!("{number}.npy")));
        for stale in later.take_while(|path| path.is_file()) {
            fs::remove_file(&stale).map_err(Error::io(&stale))?;
        }
        Ok(())
    }
}
