//! Writes a trace as a C++ project that needs only stock TIM-VX and a C++14 compiler.

mod data;
mod gtest;
mod loops;
mod project;
mod translate;

use std::collections::BTreeSet;
use std::fmt;
use std::path::{Path, PathBuf};

use askama::Template;
use serde::Serialize;
use vxtrace_tracer::Trace;

use crate::session::check_no_gaps;
use crate::text::count;
use crate::{Result, Staging, Tolerance};

/// How to export a trace.
#[derive(Clone, Copy, Debug, Default)]
pub struct Export {
    /// Whether to write one GoogleTest file with the data inline, and not a program.
    pub gtest: bool,
    /// What outputs may differ by. The default is [`Tolerance::across_devices`].
    pub tolerance: Option<Tolerance>,
}

/// What was exported. `Display` gives it as text.
#[derive(Clone, Debug, Serialize)]
pub struct Exported {
    /// The folder of the project.
    pub folder: String,
    /// The files with the calls.
    pub sources: Vec<String>,
    /// How many outputs it compares with the recorded ones.
    pub checked: u64,
    /// Where the files went that were in the way.
    pub earlier: Option<String>,
}

impl Export {
    /// Writes the project to `folder`. Files in the way move to `earlier-N/`.
    pub fn write(&self, trace: &Trace, folder: &Path) -> Result<Exported> {
        let staging = Staging::new(folder)?;
        let mut exported = self.stage(trace, &staging)?;
        let shown = |path: PathBuf| path.display().to_string();
        exported.earlier = staging.commit()?.map(shown);
        Ok(exported)
    }

    /// Adds the project to files that are on their way into a folder.
    pub fn stage(&self, trace: &Trace, staging: &Staging) -> Result<Exported> {
        check_no_gaps(trace)?;
        let (mut sources, checked) = match self.gtest {
            true => gtest::write(trace, self.tolerance, staging)?,
            false => project::write(trace, self.tolerance, staging)?,
        };
        let exported = Exported {
            folder: staging.target().display().to_string(),
            sources: sources.clone(),
            checked,
            earlier: None,
        };
        sources.extend((!self.gtest).then(|| "harness.cc".into()));
        let (sources, gtest) = (&sources.join(" "), self.gtest);
        staging.write("Makefile", render(Makefile { sources, gtest }))?;
        staging.write("CMakeLists.txt", render(CMakeLists { sources, gtest }))?;
        Ok(exported)
    }
}

impl fmt::Display for Exported {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let folder = &self.folder;
        match self.checked {
            0 => writeln!(
                f,
                "Wrote {folder}. It checks no output: the trace holds none."
            )?,
            checked => writeln!(f, "Wrote {folder}. It checks {}.", count(checked, "output"))?,
        }
        if let Some(earlier) = &self.earlier {
            writeln!(f, "The files that were in the way are in {earlier}.")?;
        }
        writeln!(
            f,
            "Run `make` there, with TIM_VX_DIR set, and then `./repro`."
        )
    }
}

#[derive(Template)]
#[template(path = "export/templates/Makefile", escape = "none")]
struct Makefile<'a> {
    sources: &'a str,
    gtest: bool,
}

#[derive(Template)]
#[template(path = "export/templates/CMakeLists.txt", escape = "none")]
struct CMakeLists<'a> {
    sources: &'a str,
    gtest: bool,
}

/// The lines that declare the TIM-VX which a trace uses.
#[derive(Default, Template)]
#[template(path = "export/templates/includes.h", escape = "none")]
struct Includes {
    /// The macros that some operations are declared behind.
    features: BTreeSet<&'static str>,
    /// The headers that `ops.h` leaves out.
    headers: BTreeSet<&'static str>,
}

fn render(template: impl Template) -> String {
    format!("{template}\n")
}
