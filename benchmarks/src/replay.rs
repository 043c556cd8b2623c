//! `vxtrace replay` as a whole process, against building the exported C++ and simulating it.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use vxtrace_tests::cli::{command, vxtrace};

use crate::setting::Setting;
use crate::table;
use crate::timing::{process, race};

pub fn run(setting: &Setting) -> Result<()> {
    table::head(&["trace", "replay", "build and simulate", "times faster"]);
    for (name, trace) in setting.cases("networks")? {
        let [replay] = race(
            Duration::from_secs(2),
            [&mut || process(vxtrace().arg("replay").arg(&trace))],
        )?;
        let cells = match std::env::var_os("TIM_VX_DIR") {
            Some(_) => {
                let peer = build_and_simulate(&trace)?;
                [table::time(peer), table::number(peer / replay)]
            }
            None => ["no SDK".into(), String::new()],
        };
        table::row(&name, &[&[table::time(replay)], &cells[..]].concat());
    }
    println!();
    Ok(())
}

fn build_and_simulate(trace: &Path) -> Result<f64> {
    let folder = tempfile::tempdir()?;
    let project = folder.path().join("project");
    process(vxtrace().arg("export").arg(trace).arg("-o").arg(&project))?;
    let build = process(command("make").arg("-C").arg(&project))?;
    Ok(build + process(command(project.join("repro")).current_dir(&project))?)
}
