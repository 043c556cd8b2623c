//! What the command line gives to every group.

use std::path::PathBuf;

use anyhow::{Context, Result};

#[derive(Default)]
pub struct Setting {
    /// The folder that holds `models` and `networks`.
    pub cases: Option<PathBuf>,
    /// Texts between commas, one of which the name of a row must contain.
    pub only: Option<String>,
}

impl Setting {
    /// Whether the row with this name is to be measured.
    pub fn wants(&self, name: &str) -> bool {
        let matches = |only: &String| only.split(',').any(|text| name.contains(text));
        self.only.as_ref().is_none_or(matches)
    }

    /// The names and paths of the wanted folders in this folder of the cases.
    pub fn cases(&self, kind: &str) -> Result<Vec<(String, PathBuf)>> {
        let Some(folder) = self.cases.as_ref().map(|cases| cases.join(kind)) else {
            eprintln!("note: these rows need --cases FOLDER, which holds `{kind}`");
            return Ok(Vec::new());
        };
        let mut cases = Vec::new();
        for entry in std::fs::read_dir(&folder).context(folder.display().to_string())? {
            let entry = entry?;
            cases.push((entry.file_name().display().to_string(), entry.path()));
        }
        cases.retain(|(name, path)| path.is_dir() && self.wants(name));
        cases.sort();
        Ok(cases)
    }
}
