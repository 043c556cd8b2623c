//! The two commands as users run them.

use std::ffi::OsStr;
use std::process::Stdio;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use vxtrace_tests::cli::{Ran, run, vxtrace};
use vxtrace_tests::sample::Recording;

use crate::network::{Recorded, nothing};

/// Runs `vxtrace` as on a machine that has no NPU.
pub fn without_npu(arguments: &[&dyn AsRef<OsStr>]) -> Ran {
    Ran::of(vxtrace().args(arguments).env("VXTRACE_WORKER", "false"))
}

#[test]
fn compare_prints_a_table_or_json() {
    let recording = Recording::sample(2);
    let compare = [
        &"compare" as &dyn AsRef<OsStr>,
        &recording.trace,
        &"--device",
        &"cpu",
    ];
    run(&compare)
        .exits(0)
        .says("SQNR")
        .says("Relu_0")
        .says("rounding drift only");
    let json = run(&[&compare[..], &[&"--json"]].concat()).exits(0).json();
    assert_eq!(json["faults"], serde_json::json!([]));
    assert_eq!(json["graphs"][0]["operations"][1]["own"]["largest"], 0.0);
    assert_eq!(json["recording"]["checked"], 2);
    run(&[&compare[..], &[&"--runs", &"5..9"]].concat())
        .exits(2)
        .says("the trace has 2 runs");
}

#[test]
fn compare_does_not_pass_what_it_could_not_check() {
    let recording = Recording::sample(1);
    without_npu(&[&"compare", &recording.trace])
        .exits(2)
        .says("there is no NPU");
    without_npu(&[&"compare", &recording.trace, &"--device", &"npu"]).exits(2);
    recording.edit("0.125f", "0.25f");
    let invalid = run(&[&"compare", &recording.trace, &"--device", &"cpu"]).exits(2);
    invalid.says("Conv2d_0").says("bias scale");
    let empty = Recording::of(|_| Ok(()));
    run(&[&"compare", &empty.trace, &"--device", &"cpu"])
        .exits(2)
        .says("no graph");
}

#[test]
fn a_check_command_decides_what_stays() {
    let recording = Recorded::around(nothing, 3).recording;
    // The folder's name must reach the command as one word, and never as code.
    let folder = recording.beside("a b; $(exit 1)");
    let check = r#"grep -q Pool2d "$1/trace_log.cc""#;
    let ran = run(&[
        &"reduce",
        &recording.trace,
        &"-o",
        &folder,
        &"--check",
        &check,
        &"--json",
    ]);
    let json = ran.exits(0).json();
    assert_eq!(
        json["after"],
        serde_json::json!({"graphs": 1, "runs": 1, "operations": 1, "bytes": 2})
    );
    run(&[&"replay", &folder]).exits(0).says("identical");
    assert!(folder.join("repro.cc").is_file() && folder.join("report.txt").is_file());

    let other = recording.beside("other");
    let ran = run(&[
        &"reduce",
        &recording.trace,
        &"-o",
        &other,
        &"--check",
        &"no-such-command",
    ]);
    ran.exits(2).says("does not fail").says("no-such-command");
    assert!(!other.exists());
}

#[test]
fn a_graph_that_is_not_valid_can_be_reduced_by_its_error() {
    let recording = Recording::sample(1);
    recording.edit("0.125f", "0.25f");
    let check = r#""$VXTRACE" replay "$1" 2>&1 | grep -q "bias scale""#;
    let mut reduce = vxtrace();
    reduce
        .env("VXTRACE", vxtrace().get_program())
        .arg("reduce")
        .arg(&recording.trace);
    reduce
        .arg("-o")
        .arg(recording.beside("small"))
        .args(["--check", check, "--json"]);
    let json = Ran::of(&mut reduce).exits(0).json();
    assert_eq!(
        json["operations"],
        serde_json::json!([{"name": "Conv2d_0", "label": null}])
    );
}

/// Passes its first two candidates, and then says that it has begun to hang.
const HANGS_LATER: &str =
    r#"echo >> calls; [ $(wc -l < calls) -le 2 ] || { touch hanging; sleep 60; }"#;

#[test]
fn ctrl_c_and_the_budget_keep_the_best_so_far() {
    for is_interrupted in [true, false] {
        let recording = Recorded::plain().recording;
        let mut reduce = vxtrace();
        reduce
            .current_dir(recording.beside(""))
            .stdout(Stdio::piped());
        reduce.args([
            "reduce",
            "trace",
            "-o",
            "small",
            "--json",
            "--check",
            HANGS_LATER,
        ]);
        reduce.args(["--budget", if is_interrupted { "50" } else { "3" }]);
        let mut child = reduce.spawn().unwrap();
        if is_interrupted {
            while !recording.beside("hanging").exists() && child.try_wait().unwrap().is_none() {
                std::thread::sleep(Duration::from_millis(10));
            }
            kill_process(Pid::from_child(&child), Signal::INT).unwrap();
        }
        let output = child.wait_with_output().unwrap();
        assert!(output.status.success());
        let json: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
        let cause = if is_interrupted {
            "it was interrupted"
        } else {
            "the time was up"
        };
        assert_eq!(
            (&json["stopped"], &json["after"]["operations"]),
            (&cause.into(), &4.into())
        );
        run(&[&"replay", &recording.beside("small")]).exits(0);
    }
}
