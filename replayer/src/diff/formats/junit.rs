//! A comparison as a JUnit report, with a test case for each trace.

use std::io::{self, Write};

use askama::Template;

use crate::diff::{Case, Suite};
use crate::text::{one_line, printable};

#[derive(Template)]
#[template(path = "diff/formats/junit.xml")]
struct Junit<'a> {
    suite: &'a Suite,
    tests: Vec<Test>,
}

struct Test {
    name: String,
    /// `failure` or `error`, and its message.
    problem: Option<(&'static str, String)>,
    text: String,
}

pub fn write(suite: &Suite, out: &mut dyn Write) -> io::Result<()> {
    let tests = suite.cases.iter().map(Test::of).collect();
    let xml = Junit { suite, tests }.to_string();
    // XML has no way to spell these two.
    writeln!(out, "{}", xml.replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}"))
}

impl Test {
    fn of(case: &Case) -> Self {
        let (problem, text) = match &case.result {
            Ok(report) => {
                let first = report.findings.first();
                (
                    first.map(|first| ("failure", one_line(first))),
                    report.to_string(),
                )
            }
            Err(error) => (
                Some(("error", one_line(error))),
                printable(&error.to_string()),
            ),
        };
        Self {
            name: one_line(&case.name),
            problem,
            text,
        }
    }
}
