//! `vxtrace info`.

use vxtrace::{Info, Result};

use crate::arguments::TraceArgument;
use crate::{Verdict, terminal};

/// Summarize a trace
#[derive(clap::Args)]
#[command(after_help = "Example:\n  vxtrace info trace --json")]
pub struct Arguments {
    #[command(flatten)]
    trace: TraceArgument,
    /// Print the summary as JSON
    #[arg(long)]
    json: bool,
}

impl Arguments {
    pub fn run(self) -> Result<Verdict> {
        terminal::report(&Info::of(&self.trace.open()?)?, self.json)?;
        Ok(Verdict::Fine)
    }
}
