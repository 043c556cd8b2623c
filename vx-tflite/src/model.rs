//! A loaded model.

use std::fmt;
use std::path::Path;

use vx_backend::{Context, DataType, Quantization, f16};

use crate::program::Program;
use crate::translate::translate;
use crate::value::Value;
use crate::{Error, Network, Result, Unsupported};

/// A `.tflite` model, checked and translated. It can be built on any number of devices.
pub struct Model {
    pub(crate) program: Program,
    pub(crate) inputs: Vec<Port>,
    pub(crate) outputs: Vec<Port>,
    pub(crate) skipped: Vec<Unsupported>,
    pub(crate) file_size: usize,
}

/// An input or an output of a [`Model`]. Its elements are in row-major order, as numpy's are.
#[derive(Clone, Debug, PartialEq)]
pub struct Port {
    /// Its name in the model.
    pub name: String,
    /// The type of its elements.
    pub data_type: DataType,
    /// Its dimensions, outermost first: `[1, 224, 224, 3]`.
    pub shape: Vec<usize>,
    /// What its integers stand for.
    pub quantization: Quantization,
}

impl Model {
    /// Reads a `.tflite` file.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        read(path.as_ref(), Self::from_bytes)
    }

    /// Reads the part of a `.tflite` file that is supported, such as a detector without its
    /// post-processing. Unsupported operators are left out, with all that depends on them. The
    /// outputs are those that remain, and then the results that the rest would have read.
    pub fn load_supported(path: impl AsRef<Path>) -> Result<Self> {
        read(path.as_ref(), |bytes| match Self::from_bytes(bytes) {
            Err(Error::Unsupported(entries)) => translate(bytes, entries),
            whole => whole,
        })
    }

    /// Reads the content of a `.tflite` file.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        translate(bytes, Vec::new())
    }

    /// What [`Model::load_supported`] found unsupported.
    pub fn skipped(&self) -> &[Unsupported] {
        &self.skipped
    }

    /// Its inputs, in its own order.
    pub fn inputs(&self) -> &[Port] {
        &self.inputs
    }

    /// Its outputs, in its own order.
    pub fn outputs(&self) -> &[Port] {
        &self.outputs
    }

    /// The size of its file, in bytes.
    pub fn file_size(&self) -> usize {
        self.file_size
    }

    /// Creates its graph on a device. The first run compiles it.
    pub fn build(&self, context: &Context) -> Result<Network> {
        Network::new(self, context)
    }

    /// Bytes for each input, which depend only on the seed. Floats are between -1 and 1, and
    /// integers of up to 16 bits fill their range. Wider ones are indices or masks: 0 or 1.
    pub fn random_inputs(&self, seed: u64) -> Vec<Vec<u8>> {
        let random = &mut fastrand::Rng::with_seed(seed);
        self.inputs.iter().map(|port| port.random(random)).collect()
    }
}

fn read(path: &Path, translate: impl Fn(&[u8]) -> Result<Model>) -> Result<Model> {
    let bytes = std::fs::read(path).map_err(|cause| Error::Read {
        path: path.into(),
        cause,
    })?;
    translate(&bytes).map_err(|error| error.at(path.display()))
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Model")
            .field("inputs", &self.inputs)
            .field("outputs", &self.outputs)
            .finish_non_exhaustive()
    }
}

impl Port {
    pub(crate) fn of(value: &Value) -> Self {
        Self {
            name: value.name.to_string(),
            data_type: value.encoding.data_type,
            shape: value.shape.clone(),
            quantization: value.encoding.quantization.clone(),
        }
    }

    /// The size of its data.
    pub fn byte_size(&self) -> usize {
        self.shape.iter().product::<usize>() * self.data_type.bits() / 8
    }

    fn random(&self, random: &mut fastrand::Rng) -> Vec<u8> {
        let mut bytes = vec![0; self.byte_size()];
        let mut real = || random.i32(-(1 << 23)..1 << 23) as f32 / (1 << 23) as f32;
        let elements = bytes.chunks_exact_mut(self.data_type.bits() / 8);
        match self.data_type {
            DataType::Float32 => elements.for_each(|at| at.copy_from_slice(&real().to_le_bytes())),
            DataType::Float16 => {
                elements.for_each(|at| at.copy_from_slice(&f16::from_f32(real()).to_le_bytes()));
            }
            DataType::Int8 | DataType::Uint8 | DataType::Int16 | DataType::Uint16 => {
                random.fill(&mut bytes);
            }
            _ => elements.for_each(|at| at[0] = random.u8(0..2)),
        }
        bytes
    }
}

/// The type and shape: `uint8[1, 224, 224, 3]`.
impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{:?}", self.data_type, self.shape)
    }
}
