//! `vxtrace devices`.

use vxtrace::{Devices, Result};

use crate::{Verdict, terminal};

/// List the devices, with their drivers and chips, or what is missing
#[derive(clap::Args)]
#[command(after_help = "Example:\n  TIM_VX_DIR=/opt/tim-vx vxtrace devices")]
pub struct Arguments {
    /// Print the list as JSON
    #[arg(long)]
    json: bool,
}

impl Arguments {
    pub fn run(self) -> Result<Verdict> {
        let bar = terminal::progress("opening the devices", None);
        let devices = Devices::find();
        bar.finish_and_clear();
        terminal::report(&devices?, self.json)?;
        Ok(Verdict::Fine)
    }
}
