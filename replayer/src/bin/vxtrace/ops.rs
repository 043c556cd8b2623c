//! `vxtrace ops`.

use vxtrace::Result;
use vxtrace::catalog::{Catalog, Description};

use crate::{Verdict, terminal};

/// List the operations, or describe one: its parameters, operands, types and engines
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  vxtrace ops\n  vxtrace ops Conv2d")]
pub struct Arguments {
    /// An operation's name or synonym, such as Conv2d or Dense
    name: Option<String>,
    /// Print a JSON list, with an object for each operation
    #[arg(long)]
    json: bool,
    /// Print the manual's page of operations
    #[arg(long, conflicts_with_all = ["name", "json"])]
    markdown: bool,
}

impl Arguments {
    pub fn run(self) -> Result<Verdict> {
        match self.name.as_deref().map(Description::find).transpose()? {
            Some(description) if self.json => terminal::json(&[description]),
            Some(description) => terminal::print(description),
            None if self.markdown => terminal::print(Catalog::all().to_markdown()),
            None => terminal::report(&Catalog::all(), self.json),
        }?;
        Ok(Verdict::Fine)
    }
}
