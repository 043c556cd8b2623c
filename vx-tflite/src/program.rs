//! A translated model: the tensors and operations to create, on whatever device.

use std::sync::Arc;

use vx_backend::kernel::TensorInfo;
use vx_backend::{Buffer, Graph, Op, Tensor, TensorAttribute, TensorSpec};

use crate::Result;
use crate::width::Width;

/// The place of a [`Slot`] in its program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SlotId(pub usize);

/// A tensor of the graph.
pub struct Slot {
    pub name: Arc<str>,
    pub info: TensorInfo,
    pub attribute: TensorAttribute,
    /// The elements of a constant, or those with which a state starts.
    pub data: Option<Arc<Buffer>>,
}

/// An operation of the graph.
pub struct Step {
    /// The model's operator that it is a part of.
    pub label: Arc<str>,
    pub op: Op,
    /// `None` where an optional one is left out.
    pub inputs: Vec<Option<SlotId>>,
    pub outputs: Vec<SlotId>,
}

/// A graph as data.
#[derive(Default)]
pub struct Program {
    pub slots: Vec<Slot>,
    /// In an order in which they can run.
    pub steps: Vec<Step>,
    /// The model's inputs, and then one for each state.
    pub inputs: Vec<SlotId>,
    /// The model's outputs, and then what each state is in the next run.
    pub outputs: Vec<SlotId>,
}

impl Program {
    /// Drops the steps and the constants that no output needs. Returns how often each slot is read,
    /// by steps or as an output.
    pub fn prune(&mut self) -> Vec<usize> {
        let mut reads = vec![0; self.slots.len()];
        self.outputs.iter().for_each(|id| reads[id.0] += 1);
        self.steps.reverse();
        self.steps.retain(|step| {
            let is_needed = step.outputs.iter().any(|id| reads[id.0] > 0);
            for id in step.inputs.iter().flatten().filter(|_| is_needed) {
                reads[id.0] += 1;
            }
            is_needed
        });
        self.steps.reverse();
        for (slot, &reads) in self.slots.iter_mut().zip(&reads) {
            if reads == 0 && slot.attribute == TensorAttribute::Constant {
                slot.data = None;
            }
        }
        reads
    }

    /// Creates it all in `graph`, and returns the inputs and the outputs.
    pub fn create(&self, graph: &Graph, width: Width) -> Result<[Vec<Tensor>; 2]> {
        let mut created = vec![None; self.slots.len()];
        let mut tensor = |id: SlotId| -> Result<Tensor> {
            match &mut created[id.0] {
                Some(tensor) => Ok(Tensor::clone(tensor)),
                vacant => Ok(vacant
                    .insert(self.slots[id.0].create(graph, width)?)
                    .clone()),
            }
        };
        let mut all = |ids: &[SlotId]| ids.iter().map(|&id| tensor(id)).collect::<Result<_>>();
        let ends = [all(&self.inputs)?, all(&self.outputs)?];
        for step in &self.steps {
            let inputs = step.inputs.iter().map(|id| match id {
                Some(id) => tensor(*id),
                None => Ok(graph.create_tensor_placeholder()),
            });
            let inputs: Vec<_> = inputs.collect::<Result<_>>()?;
            let outputs = step.outputs.iter().map(|&id| tensor(id));
            let outputs: Vec<_> = outputs.collect::<Result<_>>()?;
            let operation = graph.create_operation(step.op.clone());
            operation.set_label(&step.label);
            operation.bind(&Vec::from_iter(&inputs), &Vec::from_iter(&outputs))?;
        }
        Ok(ends)
    }
}

impl Slot {
    fn create(&self, graph: &Graph, width: Width) -> Result<Tensor> {
        let shape: Vec<_> = self.info.shape.iter().map(|&size| size as u32).collect();
        let spec = TensorSpec::new(width.data_type(self.info.data_type), shape, self.attribute)
            .quantized(self.info.quantization.clone());
        let is_constant = self.attribute == TensorAttribute::Constant;
        let data = self.data.as_ref().filter(|_| is_constant);
        let data = data.map(|data| width.narrow(self.info.data_type, data));
        let tensor = graph.create_tensor_from_bytes(&spec, data.transpose()?.as_deref())?;
        if !self.name.is_empty() {
            tensor.set_label(&self.name);
        }
        Ok(tensor)
    }
}
