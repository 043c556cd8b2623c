//! The reference interpreter. Its results have the same bits on every machine and thread count.

mod engine;
pub mod tuned;
mod values;

use vxtrace_tracer::Bytes;

use self::tuned::Tuning;
use super::{Device, Executable, Identity};
use crate::Result;
use crate::model::{Model, Plan};

/// Goes up with each release in which some result has other bits.
const NUMERICS_VERSION: u32 = 1;

/// The `cpu` device.
#[derive(Clone, Copy, Debug)]
pub struct Cpu {
    /// How tuned helpers use the machine. With `None` only the plain kernels run: slower, with the
    /// same results.
    pub tuning: Option<Tuning>,
}

impl Default for Cpu {
    fn default() -> Self {
        Self {
            tuning: Some(Tuning::default()),
        }
    }
}

impl Device for Cpu {
    fn identity(&self) -> Identity {
        Identity {
            device: "cpu".into(),
            driver: format!("numerics {NUMERICS_VERSION}"),
            ..Identity::default()
        }
    }

    fn shows_operations(&self) -> bool {
        true
    }

    fn compile(&self, model: &Model) -> Result<Box<dyn Executable>> {
        let plan = Plan::new(model.clone())?;
        Ok(Box::new(engine::Engine::new(plan, self.tuning)?))
    }

    fn compile_to_binary(&self, model: &Model) -> Result<Bytes> {
        Plan::new(model.clone())?;
        Ok(model.to_binary())
    }
}
