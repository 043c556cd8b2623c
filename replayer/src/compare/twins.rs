//! Two graphs that should compute the same, both on `cpu`: one from before `LayoutInference` and
//! one from after it, or a model and what a delegate made of it.

use std::collections::BTreeSet;

use vx_backend::model::{OperationId, TensorId};
use vx_backend::{TensorAttribute, TensorSpec};

use super::deviation::{distance, magnitude, stored};
use super::network::{Network, Part};
use super::reference::Reference;
use super::rounding::{Judge, Wrong};
use super::workload::{Run, Values};
use crate::{Error, Result};

/// A graph, and one that was made from it.
pub(super) struct Twins<'a> {
    source: Judge<'a>,
    made: Reference<'a>,
    /// Inputs and outputs of the source, each with the tensors that may stand for it.
    pairs: Vec<(TensorId, Vec<TensorId>)>,
}

impl<'a> Twins<'a> {
    /// Twins whose inputs and outputs are known to correspond so.
    pub fn paired(source: Judge<'a>, made: &'a Network, pairs: &[(TensorId, TensorId)]) -> Self {
        Self {
            source,
            made: Reference::new(made),
            pairs: pairs.iter().map(|pair| (pair.0, vec![pair.1])).collect(),
        }
    }

    /// Twins whose tensors correspond by type and size, with `inputs` those of the source.
    pub fn matched(source: Judge<'a>, inputs: &[TensorId], made: &'a Network) -> Result<Self> {
        let network = source.reference.network;
        let alike = |id: TensorId, others: &mut dyn Iterator<Item = TensorId>| {
            let spec = network.spec(id);
            let mut alike: Vec<_> = others
                .filter(|&other| made.spec(other).data_type == spec.data_type)
                .filter(|&other| made.spec(other).element_count() == spec.element_count())
                .collect();
            alike.sort_by_key(|&other| {
                let other = made.spec(other);
                (
                    other.shape != spec.shape,
                    other.quantization != spec.quantization,
                )
            });
            alike
        };
        let lacks = |side, id: TensorId| {
            let name = network.model[id].origin.label.clone().unwrap_or_default();
            let spec = network.spec(id);
            Error::Refused(format!("no {side} like the model's {name:?}, {spec}"))
        };
        let is_input = |id: &TensorId| made.spec(*id).attribute != TensorAttribute::Variable;
        let mut free: BTreeSet<_> = made.fed().filter(is_input).collect();
        let mut pairs = Vec::new();
        for &input in inputs {
            let found = alike(input, &mut free.iter().copied()).first().copied();
            let found = found.ok_or_else(|| lacks("input", input))?;
            free.remove(&found);
            pairs.push((input, vec![found]));
        }
        for output in network.model.outputs() {
            let found = alike(output, &mut made.model.outputs());
            pairs.extend((!found.is_empty()).then_some((output, found)));
        }
        if let (true, Some(output)) = (pairs.len() == inputs.len(), network.model.outputs().next())
        {
            return Err(lacks("output", output));
        }
        Ok(Self {
            source,
            made: Reference::new(made),
            pairs,
        })
    }

    /// Whether a tensor of the source has a counterpart.
    pub fn covers(&self, id: TensorId) -> bool {
        self.pairs.iter().any(|pair| pair.0 == id)
    }

    /// The source's operation at which the two part in a run of the made graph, and the output that
    /// shows it. The source takes from `rest` what the run does not give it.
    pub fn differ(&mut self, run: &Run, rest: &Values) -> Result<Option<(OperationId, Wrong)>> {
        let (network, made) = (self.source.reference.network, self.made.run(&run.feeds)?);
        let mut feeds = rest.clone();
        let fits = |id: TensorId, size: usize| network.spec(id).byte_size() == size as u64;
        for (id, others) in &self.pairs {
            match run.feeds.get(&others[0]) {
                Some(value) if fits(*id, value.len()) => feeds.insert(*id, value.clone()),
                _ => feeds.remove(id),
            };
        }
        for (id, others) in &self.pairs {
            let values = others.iter().filter_map(|other| made.get(other));
            let mut first = None;
            for value in values.filter(|value| fits(*id, value.len())) {
                let found = Values::from([(*id, value.clone())]);
                let Some(wrong) = self.source.wrong(&network.whole(), &feeds, &found)? else {
                    first = None;
                    break;
                };
                first.get_or_insert(wrong);
            }
            if let Some(wrong) = first {
                let results = self.source.reference.run(&feeds)?;
                let parting = self.parting(&results, &made, wrong.tensor)?;
                return Ok(parting.map(|operation| (operation, wrong)));
            }
        }
        Ok(None)
    }

    /// The first operation on the way to `output` after the last whose values the made graph has.
    fn parting(
        &self,
        results: &Values,
        made: &Values,
        output: TensorId,
    ) -> Result<Option<OperationId>> {
        let network = self.source.reference.network;
        let mut parted = Part::new();
        let mut open = Vec::from_iter(network.producer(output));
        let is_in_made = |id: TensorId| -> Result<bool> {
            let own = sorted(network.spec(id), &results[&id])?;
            let is_float = network.spec(id).data_type.is_float();
            let slack = f64::from(is_float) * 1e-4 * magnitude(own.iter().copied());
            for other in made
                .iter()
                .filter(|other| other.1.len() == results[&id].len())
            {
                let other = sorted(self.made.network.spec(*other.0), other.1)?;
                if (own.iter().zip(other)).all(|(&own, other)| distance(own, other) <= slack) {
                    return Ok(true);
                }
            }
            Ok(false)
        };
        while let Some(id) = open.pop() {
            if !parted.insert(id) {
                continue;
            }
            for input in network.variables(id).filter(|id| results.contains_key(id)) {
                if !is_in_made(input)? {
                    open.extend(network.producer(input));
                }
            }
        }
        Ok(network.ordered(&parted).first().copied())
    }
}

/// A tensor's numbers in an order that its layout does not change.
fn sorted(spec: &TensorSpec, bytes: &[u8]) -> Result<Vec<f64>> {
    let mut numbers = stored(spec, bytes)?;
    numbers.sort_unstable_by(f64::total_cmp);
    Ok(numbers)
}
