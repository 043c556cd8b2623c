//! Devices: what compiles and runs a graph.

pub mod bridge;
pub mod cpu;
pub mod npu;

use std::ffi::OsString;
use std::sync::Arc;

use vxtrace_tracer::{Bytes, Traceable};

use crate::Result;
use crate::model::Model;
use crate::watch::Observer;

/// The variable that names the device of [`Context::create`](crate::Context::create).
pub const DEFAULT_DEVICE_VARIABLE: &str = "VXTRACE_DEVICE";

/// What computed a trace's results. Two devices with equal identities give equal bits.
#[derive(Clone, Debug, PartialEq, Eq, Traceable)]
pub struct Identity {
    /// The type of device: `cpu` or `npu`.
    pub device: String,
    /// The version of the driver. For `cpu`, that of its numerics.
    pub driver: String,
    /// The chip, if the device is one.
    pub chip: String,
    /// The driver's tuning variables, each as `NAME=value`.
    pub environment: Vec<String>,
}

/// Something that graphs run on.
pub trait Device: Send + Sync {
    /// What it is.
    fn identity(&self) -> Identity;

    /// Whether its shaders are plain OpenCL, without Vivante's vision instructions.
    fn is_cl_only(&self) -> bool {
        false
    }

    /// Whether it has a stream processor.
    fn has_stream_processor(&self) -> bool {
        false
    }

    /// Checks a graph, and makes it ready to run. Constants keep their present content.
    fn compile(&self, model: &Model) -> Result<Box<dyn Executable>>;

    /// Compiles a graph to the bytes that an `NBG` operation runs on this device.
    fn compile_to_binary(&self, model: &Model) -> Result<Bytes>;
}

/// A compiled graph.
pub trait Executable: Send {
    /// Runs it on the data of `model`'s tensors, and stores there what it writes to tensors that
    /// are not transient. `model` is the one compiled, and may have grown since.
    fn run(&mut self, model: &mut Model, observers: &[Arc<dyn Observer>]) -> Result<()>;
}

/// The locator that the environment asks for, or `cpu`.
pub fn default_locator() -> String {
    let named = std::env::var(DEFAULT_DEVICE_VARIABLE)
        .ok()
        .filter(|locator| !locator.is_empty());
    named.unwrap_or_else(|| "cpu".into())
}

/// Opens the device that a locator names.
pub fn open(locator: &str) -> Result<Arc<dyn Device>> {
    match locator {
        "cpu" => Ok(Arc::new(cpu::Cpu::default())),
        "npu" => Ok(Arc::new(
            npu::Npu::open(npu::Settings::from_environment()?)?,
        )),
        _ => Err(error!(
            Unavailable,
            "there is no device {locator:?}; there are `cpu` and `npu`"
        )),
    }
}

/// The value of an environment variable, unless it is empty.
fn variable(name: &str) -> Option<OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}

/// The words of the command in an environment variable, split as a shell splits them.
fn command_in(name: &str) -> Result<Option<Vec<String>>> {
    let split = |text: OsString| {
        let words = text.to_str().and_then(shlex::split);
        (words.filter(|words| !words.is_empty()))
            .ok_or_else(|| error!(Unavailable, "{name} is {text:?}, which is no command"))
    };
    variable(name).map(split).transpose()
}

/// A device that neither checks nor computes, so that any graph can be built and looked at.
#[derive(Clone, Copy, Debug)]
pub struct Inert;

impl Device for Inert {
    fn identity(&self) -> Identity {
        Identity {
            device: "inert".into(),
            ..Identity::default()
        }
    }

    fn compile(&self, _: &Model) -> Result<Box<dyn Executable>> {
        Ok(Box::new(Self))
    }

    fn compile_to_binary(&self, model: &Model) -> Result<Bytes> {
        Ok(model.to_binary())
    }
}

impl Executable for Inert {
    fn run(&mut self, _: &mut Model, _: &[Arc<dyn Observer>]) -> Result<()> {
        Ok(())
    }
}
