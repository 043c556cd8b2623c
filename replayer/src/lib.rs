//! Replays, inspects and exports traces of programs that use [`vx_backend`] or TIM-VX.
//!
//! ```
//! use vx_backend::{Context, DataType, TensorAttribute, TensorSpec, ops};
//! use vxtrace::{Recorder, Replay};
//!
//! let folder = tempfile::tempdir()?;
//! let recorder = Recorder::create(folder.path())?;
//! recorder.scope(|| {
//!     let graph = Context::on("cpu")?.create_graph();
//!     let spec = |attribute| TensorSpec::new(DataType::Float32, [2], attribute);
//!     let input = graph.create_tensor_from(&spec(TensorAttribute::Input), &[-1.0f32, 3.0])?;
//!     let output = graph.create_tensor(&spec(TensorAttribute::Output))?;
//!     graph.create_operation(ops::Relu).bind(&[&input], &[&output])?;
//!     graph.run()?;
//!     output.to_vec::<f32>()
//! })?;
//! recorder.finish()?;
//!
//! let report = Replay::default().run(&vxtrace::open(folder.path())?)?;
//! assert!(report.is_fine());
//! assert_eq!(report.checked, 1);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub mod catalog;
pub mod compare;
mod devices;
pub mod diff;
mod error;
pub mod export;
mod golden;
pub mod html;
mod info;
mod limits;
pub mod program;
pub mod record;
pub mod reduce;
pub mod replay;
pub mod run;
pub mod session;
pub mod show;
mod staging;
mod tensor_data;
pub mod text;
mod tolerance;
mod trim;
pub mod watch;

use std::path::Path;

pub use compare::Compare;
pub use devices::{Devices, Listed};
pub use diff::Diff;
pub use error::{Error, Result};
pub use export::Export;
pub use golden::{Golden, JobResult, assert_golden};
pub use info::Info;
pub use limits::Limits;
pub use program::Program;
pub use reduce::Reduce;
pub use replay::Replay;
pub use run::Run;
pub use staging::{Staging, write_whole};
pub use tensor_data::{OutputFolder, TensorData};
pub use tolerance::{Difference, Tolerance};
pub use trim::{Trim, Trimmed};
pub use vxtrace_tracer::{Form, Keep, Recorder, Statement, Trace};

/// Opens a folder, a `trace_bin.bin` or a `trace_log.cc`.
pub fn open(path: impl AsRef<Path>) -> Result<Trace> {
    Ok(Trace::open(path, vx_backend::API)?)
}
