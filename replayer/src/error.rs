//! Why a job could not be done. Differences and faults that a job finds are in its report.

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};

use vxtrace_tracer::{Call, Statement, Trace};

/// The result of a job.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A job that could not be done.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A trace cannot be read or written.
    #[error(transparent)]
    Trace(#[from] vxtrace_tracer::Error),
    /// A device or a graph gave an error.
    #[error(transparent)]
    Backend(#[from] vx_backend::Error),
    /// A `.tflite` model cannot be loaded or run.
    #[error(transparent)]
    Model(#[from] vx_tflite::Error),
    /// A statement of the trace cannot be carried out.
    #[error("{cause}\n  at {statement}")]
    Statement {
        /// The statement.
        statement: Statement,
        /// What is wrong with it.
        cause: String,
    },
    /// The system refused something.
    #[error("{}: {cause}", path.display())]
    Io {
        /// The file or folder.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// The stream that takes the result refused it.
    #[error("the result cannot be written: {0}")]
    Output(#[from] io::Error),
    /// What was asked cannot be done with this input.
    #[error("{0}")]
    Refused(String),
}

impl Error {
    /// Turns what the system said about `path` into an error.
    pub fn io(path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self::Io {
            path: path.to_owned(),
            cause,
        }
    }

    /// An error about a call of `trace`.
    pub fn at(trace: &Trace, call: &Call, cause: impl Display) -> Self {
        Self::Statement {
            statement: trace.statement(call),
            cause: cause.to_string(),
        }
    }
}
