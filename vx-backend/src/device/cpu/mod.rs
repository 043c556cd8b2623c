//! The reference interpreter. Its results have the same bits on every machine and thread count.

mod engine;
pub mod tuned;

use vxtrace_tracer::Bytes;

use super::{Device, Executable, Identity};
use crate::Result;
use crate::model::{Model, Plan};

/// Goes up with each release in which some result has other bits.
const NUMERICS_VERSION: u32 = 1;

/// The `cpu` device.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cpu {
    /// Use no tuned helper: slower, with the same results.
    pub plain_only: bool,
}

impl Device for Cpu {
    fn identity(&self) -> Identity {
        Identity {
            device: "cpu".into(),
            driver: format!("numerics {NUMERICS_VERSION}"),
            ..Identity::default()
        }
    }

    fn compile(&self, model: &Model) -> Result<Box<dyn Executable>> {
        let helpers = if self.plain_only { &[] } else { tuned::HELPERS };
        Ok(Box::new(engine::Engine::new(
            Plan::new(model.clone())?,
            helpers,
        )?))
    }

    fn compile_to_binary(&self, model: &Model) -> Result<Bytes> {
        Plan::new(model.clone())?;
        Ok(model.to_binary())
    }
}
