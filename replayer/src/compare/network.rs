//! A graph's connections, and parts of it as graphs of their own.

use std::collections::{BTreeMap, BTreeSet};

use vx_backend::model::{Model, OperationId, OperationNode, Plan, TensorId};
use vx_backend::{Error, TensorAttribute, TensorSpec};

use super::bench::Failure;
use super::workload::Values;

/// Some operations of a [`Network`].
pub(crate) type Part = BTreeSet<OperationId>;

/// A graph with its shapes, its order and who reads what.
#[derive(Clone, Debug)]
pub(crate) struct Network {
    /// Transient tensors have their inferred shapes, or the declared ones where it is broken.
    pub model: Model,
    /// The operations, each after those that it depends on, if there is no cycle.
    pub order: Vec<OperationId>,
    /// Why it is no valid graph.
    pub error: Option<Error>,
    /// Each operation's place in `order`.
    places: Vec<usize>,
    producers: Vec<Option<OperationId>>,
    consumers: Vec<Vec<OperationId>>,
}

/// A part of a network as a graph of its own.
///
/// A tensor between two of its operations keeps its role, because the driver fuses other
/// operations, and can go wrong, when it becomes an output.
#[derive(Clone, Debug)]
pub(crate) struct Cut {
    pub model: Model,
    /// For each of its tensors, that of the network.
    originals: Vec<TensorId>,
}

impl Network {
    pub fn new(declared: &Model) -> Self {
        let (plan, errors) = Plan::attempt(declared.clone());
        let mut model = plan.model;
        if !errors.is_empty() {
            for (tensor, declared) in model.tensors.iter_mut().zip(&declared.tensors) {
                if tensor.spec.shape.is_empty() {
                    tensor.spec.shape.clone_from(&declared.spec.shape);
                }
            }
        }
        let (mut order, unordered) = model.order();
        order.extend(unordered);
        let mut places = vec![0; order.len()];
        let mut consumers = vec![Vec::new(); model.tensors.len()];
        for (place, &id) in order.iter().enumerate() {
            places[id.0] = place;
            for input in &model[id].inputs {
                consumers[input.0].push(id);
            }
        }
        Self {
            producers: model.producers(),
            error: errors.into_iter().next(),
            model,
            order,
            places,
            consumers,
        }
    }

    /// All its operations.
    pub fn whole(&self) -> Part {
        self.order.iter().copied().collect()
    }

    /// The operations of `part` in the order in which they run.
    pub fn ordered(&self, part: &Part) -> Vec<OperationId> {
        let mut ordered = Vec::from_iter(part.iter().copied());
        ordered.sort_by_key(|id| self.places[id.0]);
        ordered
    }

    pub fn spec(&self, id: TensorId) -> &TensorSpec {
        &self.model[id].spec
    }

    pub fn producer(&self, id: TensorId) -> Option<OperationId> {
        self.producers[id.0]
    }

    /// The tensors that an operation reads, but for constants.
    pub fn variables(&self, id: OperationId) -> impl Iterator<Item = TensorId> {
        let inputs = self.model[id].inputs.iter().copied();
        inputs.filter(|&input| {
            !self.model[input].placeholder
                && self.spec(input).attribute != TensorAttribute::Constant
        })
    }

    /// The tensors that an operation writes.
    pub fn results(&self, id: OperationId) -> impl Iterator<Item = TensorId> {
        let outputs = self.model[id].outputs.iter().copied();
        outputs.filter(|&output| !self.model[output].placeholder)
    }

    /// The operations whose results `id` reads.
    pub fn before(&self, id: OperationId) -> impl Iterator<Item = OperationId> {
        let producers = self.variables(id).filter_map(|input| self.producer(input));
        producers.filter(move |&producer| producer != id)
    }

    /// The operations that read the results of `id`.
    pub fn after(&self, id: OperationId) -> impl Iterator<Item = OperationId> {
        let consumers = self.results(id).flat_map(|id| &self.consumers[id.0]);
        consumers.copied().filter(move |&consumer| consumer != id)
    }

    /// The tensors whose content a run starts from: its inputs and its state.
    pub fn fed(&self) -> impl Iterator<Item = TensorId> {
        self.order.iter().flat_map(move |&id| {
            self.variables(id).filter(move |&input| {
                self.spec(input).attribute != TensorAttribute::Transient
                    && self.producer(input).is_none_or(|producer| producer == id)
            })
        })
    }

    /// What `part` starts from, in a run that starts from `feeds` and computes `results`.
    pub fn feeds_of(&self, part: &Part, feeds: &Values, results: &Values) -> Values {
        let mut found = Values::new();
        for &id in part {
            for input in self.variables(id) {
                let value = match self.producer(input).filter(|&producer| producer != id) {
                    Some(producer) if part.contains(&producer) => None,
                    Some(_) => results.get(&input),
                    None => feeds.get(&input),
                };
                found.extend(value.map(|value| (input, value.clone())));
            }
        }
        found
    }

    /// `part` as a graph. What it reads of the rest is an input, and what only the rest reads is
    /// an output.
    pub fn cut(&self, part: &Part) -> Cut {
        let operands = |id: &OperationId| {
            let node = &self.model[*id];
            node.inputs.iter().chain(&node.outputs).copied()
        };
        let originals = Vec::from_iter(BTreeSet::from_iter(part.iter().flat_map(operands)));
        let new_ids: BTreeMap<_, _> = originals.iter().zip((0..).map(TensorId)).collect();
        let tensors = originals.iter().map(|&id| {
            let mut tensor = self.model[id].clone();
            tensor.spec.attribute = self.role_in(part, id);
            tensor
        });
        let operations = part.iter().map(|&id| {
            let renumber = |ids: &[TensorId]| ids.iter().map(|id| new_ids[id]).collect();
            OperationNode {
                inputs: renumber(&self.model[id].inputs),
                outputs: renumber(&self.model[id].outputs),
                ..self.model[id].clone()
            }
        });
        let model = Model {
            tensors: tensors.collect(),
            operations: operations.collect(),
            options: self.model.options.clone(),
        };
        Cut { model, originals }
    }

    fn role_in(&self, part: &Part, id: TensorId) -> TensorAttribute {
        let (role, consumers) = (self.spec(id).attribute, &self.consumers[id.0]);
        let Some(producer) = self.producer(id) else {
            return role;
        };
        if !part.contains(&producer) {
            return TensorAttribute::Input;
        }
        let is_used = |id: TensorId| {
            self.spec(id).attribute != TensorAttribute::Transient
                || !self.consumers[id.0].is_empty()
        };
        let is_end = match consumers.is_empty() {
            // A side result that the application throws away is no business of ours.
            true => !self.results(producer).any(is_used),
            false => !consumers.iter().any(|consumer| part.contains(consumer)),
        };
        // In a broken graph a shape can be unknown.
        let has_shape = self.error.is_none() || !self.spec(id).shape.is_empty();
        match role {
            TensorAttribute::Transient if is_end && has_shape => TensorAttribute::Output,
            role => role,
        }
    }
}

impl Cut {
    /// `values` of the network, as those of the cut.
    pub fn inward(&self, values: &Values) -> Values {
        let ids = (0..).map(TensorId).zip(&self.originals);
        ids.filter_map(|(own, original)| Some((own, values.get(original)?.clone())))
            .collect()
    }

    /// A failure of the network, as that of the cut.
    pub fn failure(&self, failure: &Failure) -> Failure {
        let mut failure = failure.clone();
        if let Failure::Wrong(wrong) = &mut failure {
            wrong.tensor = TensorId(self.originals.partition_point(|&id| id < wrong.tensor));
        }
        failure
    }

    /// `values` of the cut, as those of the network.
    pub fn outward(&self, values: Values) -> Values {
        let renumber = |(id, value): (TensorId, _)| (self.originals[id.0], value);
        values.into_iter().map(renumber).collect()
    }
}
