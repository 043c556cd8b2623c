//! Which operations read and write each tensor, as the application can ask and amend it.

use rustc_hash::FxHashMap;

use super::{Graph, Operation, Tensor};
use crate::model::{OperationId, TensorId};

/// TIM-VX's consumer and producer maps. Binding fills them, and compiling does not read them.
#[derive(Default)]
pub(super) struct Links {
    consumers: FxHashMap<TensorId, Vec<OperationId>>,
    producers: FxHashMap<TensorId, OperationId>,
}

impl Links {
    pub(super) fn add_consumer(&mut self, tensor: TensorId, operation: OperationId) {
        self.consumers.entry(tensor).or_default().push(operation);
    }

    pub(super) fn forget_consumers(&mut self, tensor: TensorId) {
        self.consumers.remove(&tensor);
    }

    pub(super) fn set_producer(&mut self, tensor: TensorId, operation: OperationId) {
        self.producers.insert(tensor, operation);
    }
}

impl Graph {
    /// The operations, in the order of their creation: `OpVector`.
    pub fn operations(&self) -> Vec<Operation> {
        let state = self.state();
        let operations = state.model.each_operation();
        operations
            .map(|(id, _)| self.operation(&state, id))
            .collect()
    }

    /// The operations that read a tensor, once for each binding: `GetConsumersOp`.
    pub fn consumers_of(&self, tensor: &Tensor) -> Vec<Operation> {
        let state = self.state();
        let consumers = state.links.consumers.get(&tensor.id);
        let consumers = consumers
            .filter(|_| tensor.graph == *self)
            .into_iter()
            .flatten();
        consumers.map(|&id| self.operation(&state, id)).collect()
    }

    /// The operation that writes a tensor: `GetProducerOp`.
    pub fn producer_of(&self, tensor: &Tensor) -> Option<Operation> {
        let state = self.state();
        let producer = state.links.producers.get(&tensor.id);
        producer
            .filter(|_| tensor.graph == *self)
            .map(|&id| self.operation(&state, id))
    }

    /// The inputs of the operations whose inputs are all constants: `GetConstantInputs`.
    pub fn constant_inputs(&self) -> Vec<Tensor> {
        let operations = self.operations();
        operations
            .iter()
            .flat_map(Operation::constant_inputs)
            .collect()
    }
}

impl Operation {
    /// The tensors bound as its inputs.
    pub fn inputs(&self) -> Vec<Tensor> {
        let state = self.graph.state();
        let inputs = state.model[self.id].inputs.iter();
        inputs.map(|&id| self.graph.tensor(&state, id)).collect()
    }

    /// The tensors bound as its outputs.
    pub fn outputs(&self) -> Vec<Tensor> {
        let state = self.graph.state();
        let outputs = state.model[self.id].outputs.iter();
        outputs.map(|&id| self.graph.tensor(&state, id)).collect()
    }

    /// Its inputs if they are all constants, and otherwise none: `ConstantInputsTensor`.
    pub fn constant_inputs(&self) -> Vec<Tensor> {
        let inputs = self.inputs();
        let is_constant = |input: &Tensor| input.attribute() == crate::TensorAttribute::Constant;
        if inputs.iter().all(is_constant) {
            inputs
        } else {
            Vec::new()
        }
    }
}
