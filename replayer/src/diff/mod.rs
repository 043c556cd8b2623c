//! What changed between two traces, by meaning.
//!
//! Graphs are paired, and then their nodes, by structure and not by name. What differs between
//! partners becomes a [`Finding`], and what merely follows from a finding is folded into it.

mod edits;
mod explain;
mod fields;
mod formats;
mod graphs;
mod matching;
mod network;
mod page;
mod recording;
mod report;
mod suite;

use vxtrace_tracer::Trace;

use crate::{Error, Result, Tolerance};
pub use formats::Format;
use recording::Recording;
pub use report::{Compared, Finding, Kind, Place, Report};
pub use suite::{Case, Suite};

/// How to compare two traces. The default compares everything, exactly.
///
/// ```
/// use vx_backend::{Context, DataType, TensorAttribute, TensorSpec, ops};
/// use vxtrace::{Diff, Recorder};
///
/// let record = |alpha| -> Result<_, Box<dyn std::error::Error>> {
///     let folder = tempfile::tempdir()?;
///     let recorder = Recorder::create(folder.path())?;
///     recorder.scope(|| {
///         let graph = Context::on("cpu")?.create_graph();
///         let spec = |attribute| TensorSpec::new(DataType::Float32, [2], attribute);
///         let input = graph.create_tensor(&spec(TensorAttribute::Input))?;
///         let output = graph.create_tensor(&spec(TensorAttribute::Output))?;
///         graph.create_operation(ops::LeakyRelu { alpha }).bind(&[&input], &[&output])?;
///         graph.run()
///     })?;
///     recorder.finish()?;
///     Ok(vxtrace::open(folder.path())?)
/// };
///
/// let report = Diff::default().run(&record(0.1)?, &record(0.2)?)?;
/// assert!(!report.is_same());
/// assert_eq!(report.findings[0].to_string(), "LeakyRelu_0: alpha 0.1 -> 0.2");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct Diff {
    /// The values to leave out.
    pub ignore: Ignore,
    /// How far the outputs of the second trace may be from those of the first.
    pub tolerance: Tolerance,
}

/// The values that a [`Diff`] leaves out. The tensors that hold them are still compared.
#[derive(Clone, Copy, Debug, Default)]
pub struct Ignore {
    /// What the application read.
    pub outputs: bool,
    /// What it wrote to tensors that are not constants.
    pub inputs: bool,
    /// The data of constants.
    pub weights: bool,
}

impl Diff {
    /// Compares trace `a` with trace `b`. It is an error if neither holds anything to compare, or
    /// if one has lost data.
    pub fn run(&self, a: &Trace, b: &Trace) -> Result<Report> {
        let recordings = self.read([a, b])?;
        let pairing = graphs::Pairing::new(&recordings, self.ignore);
        Ok(explain::report(self, [a, b], &recordings, &pairing))
    }

    fn read(&self, [a, b]: [&Trace; 2]) -> Result<[Recording; 2]> {
        let read = |side, trace| {
            let recording = Recording::read(trace, !self.ignore.inputs);
            recording.map_err(|cause| Error::Refused(format!("in the {side} trace: {cause}")))
        };
        let (a, b) = rayon::join(|| read("first", a), || read("second", b));
        let recordings = [a?, b?];
        let [a, b] = recordings.each_ref().map(|recording| &recording.program);
        if a.is_empty() && b.is_empty() {
            let cause = "there is nothing to compare: neither trace has an operation";
            return Err(Error::Refused(cause.into()));
        }
        Ok(recordings)
    }
}
