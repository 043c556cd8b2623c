//! Times vxtrace against baselines that are measured in the same run, and prints Markdown tables.
//!
//! `cargo run --release -p vxtrace-benchmarks -- [--cases FOLDER] [--only TEXT] [GROUP...]`

mod diff;
mod models;
mod operations;
mod reading;
mod recording;
mod replay;
mod setting;
mod steps;
mod table;
mod timing;

use anyhow::{Result, bail};

use crate::setting::Setting;

/// Measures some rows, and prints their tables.
type Group = fn(&Setting) -> Result<()>;

const GROUPS: &[(&str, Group)] = &[
    ("recording", recording::run),
    ("reading", reading::run),
    ("replay", replay::run),
    ("diff", diff::run),
    ("models", models::run),
    ("steps", steps::run),
    ("operations", operations::run),
];

fn main() -> Result<()> {
    let (mut setting, mut chosen) = (Setting::default(), Vec::new());
    let mut arguments = std::env::args().skip(1);
    while let Some(argument) = arguments.next() {
        match GROUPS.iter().find(|group| group.0 == argument) {
            Some(group) => chosen.push(*group),
            None if argument == "--cases" => setting.cases = arguments.next().map(Into::into),
            None if argument == "--only" => setting.only = arguments.next(),
            None => {
                let names: Vec<_> = GROUPS.iter().map(|group| group.0).collect();
                bail!(
                    "usage: [--cases FOLDER] [--only TEXT] [{}]...",
                    names.join("|")
                );
            }
        }
    }
    for (name, run) in if chosen.is_empty() { GROUPS } else { &chosen } {
        println!("## {name}\n");
        run(&setting)?;
    }
    Ok(())
}
