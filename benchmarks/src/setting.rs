//! What the command line gives to every group.

use std::path::PathBuf;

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
}
