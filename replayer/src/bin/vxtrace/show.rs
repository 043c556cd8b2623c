//! `vxtrace show`.

use vxtrace::{Result, show};

use crate::arguments::TraceArgument;
use crate::{Verdict, terminal};

/// Print the statements of a trace
#[derive(clap::Args)]
#[command(after_help = "Example:\n  vxtrace show trace")]
pub struct Arguments {
    #[command(flatten)]
    trace: TraceArgument,
    /// What to print
    #[arg(long = "as", value_name = "FORM", default_value = "cpp")]
    form: Form,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Form {
    /// The C++ statements
    Cpp,
}

impl Arguments {
    pub fn run(self) -> Result<Verdict> {
        let trace = self.trace.open()?;
        terminal::stream(|out| match self.form {
            Form::Cpp => show::cpp(&trace, out),
        })?;
        Ok(Verdict::Fine)
    }
}
