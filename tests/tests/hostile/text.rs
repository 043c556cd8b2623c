//! A `trace_log.cc` as editors and mail save it replays the same.

use std::fs;

use vxtrace_tests::cli::{self, Ran, run};
use vxtrace_tests::sample::Recording;

/// A name, and what it does to a text.
type Way<'a> = (&'a str, &'a dyn Fn(&str) -> String);

/// Saves the text in each way. The outputs must still be checked, and an edit still be found.
fn assert_same(ways: &[Way]) {
    let recording = Recording::sample(2);
    let (text, path) = (recording.text(), recording.trace.join("trace_log.cc"));
    for (name, save) in ways {
        println!("{name}");
        fs::write(&path, save(&text)).unwrap();
        run(&[&"replay", &path])
            .exits(0)
            .says("Checked 2 outputs: identical");
        fs::write(&path, save(&text.replace("20.0f", "21.0f"))).unwrap();
        run(&[&"replay", &path]).exits(1).says("Mismatch");
    }
}

#[test]
fn line_ends_marks_blanks_and_comments_change_nothing() {
    assert_same(&[
        ("CRLF", &|text| text.replace('\n', "\r\n")),
        ("CR", &|text| text.replace('\n', " // a remark\r")),
        ("a BOM", &|text| format!("\u{feff}{text}")),
        ("a BOM and CRLF", &|text| format!("\u{feff}// a\r\n{text}")),
        ("no last line end", &|text| text.trim_end().into()),
        ("blank lines", &|text| text.replace('\n', "\n\n \t\n")),
        ("indents", &|text| text.replace('\n', "  \n\t")),
        ("one line", &|text| text.replace('\n', " ")),
        ("wrapped", &|text| text.replace(' ', "\n")),
        ("spaced", &|text| {
            text.replace('(', " ( ").replace("::", " :: ")
        }),
        ("hard spaces", &|text| text.replace(' ', "\u{a0}")),
        ("comments", &|text| text.replace(", ", ", /* é; */ ")),
        ("includes", &|text| {
            format!("#include \"tim/vx/ops.h\"\n{text}")
        }),
    ]);
}

#[test]
#[ignore = "needs clang-format"]
fn clang_format_changes_nothing() {
    let format = |style: &str, text: &str| {
        let recording = Recording::written(text, &[]);
        let mut command = cli::command("clang-format");
        command.arg(format!("--style={style}"));
        Ran::of(command.arg(recording.trace.join("trace_log.cc")))
            .exits(0)
            .stdout
    };
    assert_same(&[
        ("Google", &|text| format("Google", text)),
        ("GNU", &|text| format("GNU", text)),
        ("narrow", &|text| format("{ColumnLimit: 20}", text)),
    ]);
}

#[test]
fn another_encoding_is_named() {
    let recording = Recording::sample(1);
    let text = format!("\u{feff}{}", recording.text());
    let wide: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    fs::write(recording.trace.join("trace_log.cc"), wide).unwrap();
    run(&[&"replay", &recording.trace]).exits(2).says("UTF-8");
}
