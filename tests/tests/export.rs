//! `vxtrace export`, and its programs on the simulator.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use vx_backend::TensorAttribute::{Input, Output, Transient};
use vx_backend::{Context, DataType, TensorSpec, ops};
use vxtrace_tests::cli::{self, Ran, run};
use vxtrace_tests::sample::{Recording, Sample};

fn export(recording: &Recording, flags: &[&str]) -> PathBuf {
    let (folder, mut command) = (recording.beside("repro"), cli::vxtrace());
    command.arg("export").arg(&recording.trace).args(flags);
    Ran::of(command.arg("-o").arg(&folder)).exits(0);
    folder
}

/// A command that leaves the driver's litter in `folder`.
fn inside(folder: &Path, program: impl AsRef<Path>) -> Command {
    let mut command = cli::command(program.as_ref());
    command.current_dir(folder);
    command
}

fn make_and_run(folder: &Path, arguments: &[&str]) -> Ran {
    Ran::of(inside(folder, "make").args(["-j2", "CXXFLAGS=-Wall -Werror"])).exits(0);
    Ran::of(inside(folder, folder.join("repro")).args(arguments))
}

fn sample_output(seed: u64) -> Vec<u8> {
    let sample = Sample::new(&Context::on("cpu").unwrap()).unwrap();
    sample.run(seed).unwrap()
}

/// A chain of negations, whose text takes several files.
fn long_chain(length: usize) -> Recording {
    Recording::of(|context| {
        let graph = context.create_graph();
        let spec = |role| TensorSpec::new(DataType::Float32, [2], role);
        let mut last = graph.create_tensor_from(&spec(Input), &[1.5f32, -2.0])?;
        for left in (0..length).rev() {
            let next = graph.create_tensor(&spec(if left == 0 { Output } else { Transient }))?;
            graph.create_operation(ops::Neg).bind(&[&last], &[&next])?;
            last = next;
        }
        graph.run()?;
        last.to_vec::<f32>().map(drop)
    })
}

#[test]
fn ten_thousand_runs_are_one_loop() {
    let source = |runs| fs::read_to_string(export(&Recording::sample(runs), &[]).join("repro.cc"));
    let (few, many) = (source(10).unwrap(), source(10_000).unwrap());
    assert_eq!(few.lines().count(), many.lines().count());
    assert_eq!(many.matches("->Run()").count(), 1);
    assert!(many.contains("< 10000;"), "{many}");
}

#[test]
fn an_edited_project_is_set_aside_and_a_failure_leaves_nothing() {
    let recording = Recording::sample(1);
    let folder = export(&recording, &[]);
    fs::write(folder.join("repro.cc"), "mine").unwrap();
    export(&recording, &[]);
    assert_eq!(
        fs::read(folder.join("earlier-1/repro.cc")).unwrap(),
        b"mine"
    );

    recording.edit("graph_0->Run();", "graph_0->Walk();");
    run(&[
        &"export",
        &recording.trace,
        &"-o",
        &recording.beside("other"),
    ])
    .exits(2);
    assert!(!recording.beside("other").exists());
}

#[test]
#[ignore = "needs the TIM-VX SDK"]
fn the_program_gives_the_recorded_outputs_and_notices_others() {
    let recording = Recording::sample(5);
    let folder = export(&recording, &["--steps", "0"]);
    make_and_run(&folder, &["--outputs", "out"])
        .exits(0)
        .says("0 of 5 outputs differ");
    assert_eq!(
        fs::read(folder.join("out/4.bin")).unwrap(),
        sample_output(4)
    );

    let change = |old, new| {
        let source = fs::read_to_string(folder.join("repro.cc")).unwrap();
        assert!(source.contains(old), "{source}");
        fs::write(folder.join("repro.cc"), source.replace(old, new)).unwrap();
        make_and_run(&folder, &[])
    };
    change("20.0f", "21.0f").exits(1).says("out of tolerance");
    change("0.125f", "0.5f").exits(1).says("this call failed");
    fs::remove_file(folder.join("data.bin")).unwrap();
    make_and_run(&folder, &[]).exits(2).says("data.bin");
}

#[test]
#[ignore = "needs the TIM-VX SDK"]
fn a_long_trace_is_split_and_builds_with_cmake() {
    let recording = long_chain(501);
    let folder = export(&recording, &[]);
    assert!(folder.join("part_1.cc").is_file());
    Ran::of(inside(&folder, "cmake").args(["-B", "build"])).exits(0);
    Ran::of(inside(&folder, "cmake").args(["--build", "build", "-j2"])).exits(0);
    Ran::of(&mut inside(&folder, folder.join("build/repro")))
        .exits(0)
        .says("0 of 1 outputs differ");
}

#[test]
#[ignore = "needs the TIM-VX SDK"]
fn the_gtest_stands_alone() {
    let recording = Recording::sample(2);
    let folder = export(&recording, &["--gtest"]);
    assert!(!folder.join("data.bin").exists());
    make_and_run(&folder, &[]).exits(0).says("PASSED");
}

#[test]
#[ignore = "needs the TIM-VX SDK"]
fn the_text_of_a_trace_compiles_as_it_is_and_runs() {
    let recording = Recording::sample(2);
    let harness = cli::workspace().join("tests/cpp/harness.cc");
    let script = r#"c++ -std=c++14 -I. -I"$TIM_VX_DIR/include" "$0" -L"$TIM_VX_DIR/lib" -ltim-vx && ./a.out"#;
    Ran::of(
        inside(&recording.trace, "sh")
            .args(["-c", script])
            .arg(harness),
    )
    .exits(0);
    let last = fs::read(recording.trace.join("last.bin")).unwrap();
    assert_eq!(last, sample_output(1));
}
