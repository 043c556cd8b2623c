//! A model as bytes: what `CompileToBinary` gives on `cpu`, and what `NBG` runs there.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use vxtrace_tracer::{Bytes, Mismatch, ToValue, Value, codec, decode_plain};

use super::{Model, OperationNode, Origin, Policy, TensorId, TensorNode};
use crate::{Buffer, Error, Result, TensorAttribute};

/// Ends with the version of the layout.
const MAGIC: &[u8] = b"vxtrace cpu graph 1\n";

/// Follows the magic. The data of the tensors follows it, in their order.
#[derive(Serialize, Deserialize)]
struct Stored {
    options: Value,
    tensors: Vec<StoredTensor>,
    operations: Vec<StoredOperation>,
}

#[derive(Serialize, Deserialize)]
struct StoredTensor {
    spec: Value,
    placeholder: bool,
    scalar: bool,
    has_data: bool,
}

#[derive(Serialize, Deserialize)]
struct StoredOperation {
    op: Value,
    inputs: Vec<usize>,
    outputs: Vec<usize>,
    policy: [Value; 4],
}

impl Model {
    /// The model as bytes, without names, and without the data of inputs and outputs.
    pub fn to_binary(&self) -> Bytes {
        let is_kept = |tensor: &&TensorNode| {
            matches!(
                tensor.spec.attribute,
                TensorAttribute::Constant | TensorAttribute::Variable
            )
        };
        let tensor = |tensor: &TensorNode| StoredTensor {
            spec: tensor.spec.to_value(),
            placeholder: tensor.placeholder,
            scalar: tensor.scalar,
            has_data: is_kept(&tensor) && tensor.data.is_some(),
        };
        let operation = |OperationNode {
                             op,
                             inputs,
                             outputs,
                             policy,
                             ..
                         }: &OperationNode| StoredOperation {
            op: op.to_value(),
            inputs: inputs.iter().map(|id| id.0).collect(),
            outputs: outputs.iter().map(|id| id.0).collect(),
            policy: [
                policy.overflow.to_value(),
                policy.rounding.to_value(),
                policy.size_rounding.to_value(),
                policy.accumulator_bits.to_value(),
            ],
        };
        let stored = Stored {
            options: self.options.to_value(),
            tensors: self.tensors.iter().map(tensor).collect(),
            operations: self.operations.iter().map(operation).collect(),
        };
        let mut bytes = MAGIC.to_vec();
        codec::encode(&stored, &mut bytes);
        for data in self
            .tensors
            .iter()
            .filter(is_kept)
            .filter_map(|tensor| tensor.data.as_ref())
        {
            bytes.extend_from_slice(data);
        }
        bytes.into()
    }

    /// Whether `bytes` claim to be from [`Model::to_binary`], and not from a vendor's driver.
    pub fn is_binary(bytes: &[u8]) -> bool {
        bytes.starts_with(MAGIC)
    }

    /// Reads the bytes of [`Model::to_binary`].
    pub fn from_binary(bytes: &[u8]) -> Result<Self> {
        let Some(bytes) = bytes.strip_prefix(MAGIC) else {
            let what = if bytes.starts_with(b"VPMN") {
                "was compiled for an NPU"
            } else {
                "is in no known format"
            };
            return Err(error!(
                Unsupported,
                "its binary {what}, and `cpu` runs only its own: use the device that built it, or record the \
                 application while it builds the graph"
            ));
        };
        let (stored, mut data): (Stored, _) = codec::decode(bytes).map_err(damaged)?;
        let mut model = Self {
            options: decode_plain(&stored.options).map_err(damaged)?,
            ..Self::default()
        };
        for tensor in stored.tensors {
            let spec = decode_plain(&tensor.spec).map_err(damaged)?;
            let mut node = TensorNode::new(unnamed(model.tensors.len(), "tensor"), spec);
            (node.placeholder, node.scalar) = (tensor.placeholder, tensor.scalar);
            ensure!(
                !node.placeholder || node.spec.attribute == TensorAttribute::Transient,
                "its binary has a placeholder with a role"
            );
            if tensor.has_data {
                let content = data.split_off(..node.spec.checked_byte_size()?);
                node.data = Some(Arc::new(Buffer::copy_of(
                    content.ok_or_else(|| damaged("it is cut short"))?,
                )?));
            }
            model.tensors.push(node);
        }
        for operation in stored.operations {
            let node = operation.read(&model).map_err(damaged)?;
            model.operations.push(node);
        }
        Ok(model)
    }
}

impl StoredOperation {
    fn read(self, model: &Model) -> Result<OperationNode, Mismatch> {
        if self
            .inputs
            .iter()
            .chain(&self.outputs)
            .any(|&id| id >= model.tensors.len())
        {
            return Err(Mismatch(
                "an operation uses a tensor that is not there".into(),
            ));
        }
        let op: crate::Op = decode_plain(&self.op)?;
        let [overflow, rounding, size_rounding, accumulator_bits] = &self.policy;
        Ok(OperationNode {
            origin: unnamed(model.operations.len(), op.kind()),
            op,
            inputs: self.inputs.into_iter().map(TensorId).collect(),
            outputs: self.outputs.into_iter().map(TensorId).collect(),
            policy: Policy {
                overflow: decode_plain(overflow)?,
                rounding: decode_plain(rounding)?,
                size_rounding: decode_plain(size_rounding)?,
                accumulator_bits: decode_plain(accumulator_bits)?,
            },
        })
    }
}

/// An origin that claims no line of the application.
fn unnamed(number: usize, stem: &str) -> Origin {
    let origin = Origin::new(number);
    origin.tag.set_origin(format!("{stem}_{number}"), None);
    origin
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    error!(Invalid, "its binary is damaged: {cause}")
}
