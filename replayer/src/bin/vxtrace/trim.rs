//! `vxtrace trim`.

use std::ops::Range;
use std::path::PathBuf;

use vxtrace::{Keep, Result, Trim};

use crate::arguments::TraceArgument;
use crate::{Verdict, terminal};

/// Keep some of a trace's runs, with the set-up that they need
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  vxtrace trim trace --runs 9000..9002 -o short && vxtrace replay short")]
pub struct Arguments {
    #[command(flatten)]
    trace: TraceArgument,
    /// The runs, from 0 and without B. Either end may be left out
    #[arg(long, value_name = "A..B", value_parser = Keep::parse_runs)]
    runs: Range<u64>,
    /// The folder of the new trace
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    /// The device of the recording, to compute any state that earlier runs leave [default: cpu]
    #[arg(long, value_name = "D")]
    device: Option<String>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

impl Arguments {
    pub fn run(self) -> Result<Verdict> {
        let trim = Trim {
            runs: self.runs,
            device: self.device,
        };
        let trace = self.trace.open()?;
        let bar = terminal::progress("trimming", None);
        let trimmed = trim.write(&trace, &self.output);
        bar.finish_and_clear();
        terminal::report(&trimmed?, self.json)?;
        Ok(Verdict::Fine)
    }
}
