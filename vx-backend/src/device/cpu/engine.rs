//! Runs a plan, step by step.

use std::sync::Arc;

use super::tuned::{Helper, Kernel};
use crate::device::Executable;
use crate::kernel::{Input, Output, Outputs, TensorInfo, pack_nibbles, unpack_nibbles};
use crate::model::{Model, Plan, TensorId, TensorNode};
use crate::watch::{Execution, Observer};
use crate::{Buffer, Result, TensorAttribute};

pub(super) struct Engine {
    plan: Plan,
    /// For each step, the tuned kernel and its name, if one applies.
    kernels: Vec<Option<(&'static str, Box<dyn Kernel>)>>,
    /// For each tensor, the last step that reads or writes it.
    last_use: Vec<Option<usize>>,
    /// For each tensor, its elements while they are needed.
    values: Vec<Option<Arc<Buffer>>>,
    /// Buffers whose content nothing needs.
    spare: Vec<Buffer>,
}

impl Engine {
    pub(super) fn new(plan: Plan, helpers: &[Helper]) -> Result<Self> {
        let mut last_use = vec![None; plan.model.tensors.len()];
        let mut kernels = Vec::new();
        for (place, step) in plan.steps.iter().enumerate() {
            let node = &plan.model[step.operation];
            node.inputs
                .iter()
                .chain(&node.outputs)
                .for_each(|id| last_use[id.0] = Some(place));
            let mut fitting = helpers
                .iter()
                .filter(|helper| helper.operations.contains(&node.op.kind()) && !step.has_policy());
            kernels.push(
                fitting.find_map(|helper| Some((helper.name, (helper.prepare)(&plan, step)?))),
            );
        }
        let constant = |(tensor, used): (&TensorNode, &Option<usize>)| {
            let is_constant = tensor.spec.attribute == TensorAttribute::Constant;
            (is_constant && used.is_some())
                .then(|| load(tensor))
                .transpose()
        };
        let values = plan
            .model
            .tensors
            .iter()
            .zip(&last_use)
            .map(constant)
            .collect::<Result<_>>()?;
        Ok(Self {
            plan,
            kernels,
            last_use,
            values,
            spare: Vec::new(),
        })
    }

    fn run_step(
        &mut self,
        place: usize,
        model: &mut Model,
        observers: &[Arc<dyn Observer>],
    ) -> Result<()> {
        let step = &self.plan.steps[place];
        let node = &self.plan.model[step.operation];
        for &id in &node.inputs {
            if self.values[id.0].is_none() && !model[id].placeholder {
                self.values[id.0] = Some(load(&model[id])?);
            }
        }
        let size = |info: &Option<TensorInfo>| info.as_ref().map_or(0, TensorInfo::byte_size);
        let buffers = step
            .outputs
            .places()
            .iter()
            .map(|info| take_buffer(&mut self.spare, size(info)));
        let mut buffers = buffers.collect::<Result<Vec<_>>>()?;

        let value = |id: TensorId| self.values[id.0].as_ref().map_or(&[][..], |buffer| buffer);
        let inputs = step.inputs.map(|place, info| Input {
            info,
            bytes: value(node.inputs[place]),
        });
        let places = step.outputs.places().iter().zip(&mut buffers);
        let mut outputs: Outputs = places
            .map(|(info, bytes)| {
                Some(Output {
                    info: info.as_ref()?,
                    bytes,
                })
            })
            .collect();
        let tuned = &mut self.kernels[place];
        let kernel = tuned.as_ref().map_or("plain", |tuned| tuned.0);
        let execution = Execution {
            plan: &self.plan,
            step,
            kernel,
            inputs: &inputs,
        };
        observers
            .iter()
            .try_for_each(|observer| observer.before(&execution))?;
        match tuned {
            Some((_, kernel)) => kernel.run(&inputs, &mut outputs)?,
            None => node.op.compute(&inputs, &mut outputs)?,
        }
        for observer in observers {
            observer.after(&execution, &outputs.map(|_, output| output.as_input()))?;
        }

        for (&id, buffer) in node.outputs.iter().zip(buffers) {
            let buffer = Arc::new(buffer);
            if model[id].spec.attribute != TensorAttribute::Transient {
                let stale = save(&mut model[id], &buffer)?;
                self.spare.extend(stale.and_then(Arc::into_inner));
            }
            self.values[id.0] = Some(buffer);
        }
        for &id in node.inputs.iter().chain(&node.outputs) {
            if self.last_use[id.0] == Some(place)
                && model[id].spec.attribute != TensorAttribute::Constant
            {
                let finished = self.values[id.0].take();
                if model[id].spec.attribute == TensorAttribute::Transient && !model[id].placeholder
                {
                    self.spare.extend(finished.and_then(Arc::into_inner));
                }
            }
        }
        Ok(())
    }
}

impl Executable for Engine {
    fn run(&mut self, model: &mut Model, observers: &[Arc<dyn Observer>]) -> Result<()> {
        for place in 0..self.plan.steps.len() {
            if let Err(error) = self.run_step(place, model, observers) {
                // The next run must not take this one's values for its own inputs.
                let values = self.values.iter_mut().zip(&model.tensors);
                for (value, _) in
                    values.filter(|(_, tensor)| tensor.spec.attribute != TensorAttribute::Constant)
                {
                    *value = None;
                }
                return Err(error.at(self.plan.model[self.plan.steps[place].operation].describe()));
            }
        }
        Ok(())
    }
}

fn take_buffer(spare: &mut Vec<Buffer>, size: usize) -> Result<Buffer> {
    match spare.iter().rposition(|buffer| buffer.len() == size) {
        Some(place) => Ok(spare.swap_remove(place)),
        None => Buffer::zeroed(size),
    }
}

/// A tensor's content, as kernels read it.
fn load(tensor: &TensorNode) -> Result<Arc<Buffer>> {
    if let Some(data) = tensor
        .data
        .as_ref()
        .filter(|_| tensor.spec.data_type.bits() >= 8)
    {
        return Ok(data.clone());
    }
    let info = TensorInfo::from(&tensor.spec);
    let mut buffer = Buffer::zeroed(info.byte_size())?;
    if let Some(packed) = &tensor.data {
        unpack_nibbles(
            packed,
            &mut Output {
                info: &info,
                bytes: &mut buffer,
            },
        );
    }
    Ok(Arc::new(buffer))
}

/// Makes what a kernel wrote the tensor's content. Returns the old content if a kernel could write to it.
fn save(tensor: &mut TensorNode, written: &Arc<Buffer>) -> Result<Option<Arc<Buffer>>> {
    if tensor.spec.data_type.bits() >= 8 {
        return Ok(tensor.data.replace(written.clone()));
    }
    let mut packed = Buffer::zeroed(tensor.spec.checked_byte_size()?)?;
    pack_nibbles(
        &Input {
            info: &TensorInfo::from(&tensor.spec),
            bytes: written,
        },
        &mut packed,
    );
    tensor.data = Some(Arc::new(packed));
    Ok(None)
}
