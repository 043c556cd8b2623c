//! Building the bridge, starting its worker through a command, and refusing one that does not fit.

use std::fs;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;
use vxtrace_tests::cli::{self, Ran};
use vxtrace_tests::sample::Recording;

use crate::rig::{Scenario, names_in, script, tim_vx, without_sdk};

fn replay_on_npu<'a>(command: &'a mut Command, recording: &Recording) -> &'a mut Command {
    command.arg("replay").arg(&recording.trace);
    command.args(["--device", "npu"])
}

#[test]
fn a_command_that_is_no_worker_is_an_error_that_says_why() {
    let recording = Recording::sample(1);
    for (worker, cause) in [
        ("./absent", "`./absent` cannot be started"),
        ("sh -c 'echo no route >&2; exit 255'", "no route"),
        ("echo Welcome to the board", "Welcome to the b"),
        ("head -c 16 /dev/zero", "cut short"),
        ("'open", "no command"),
    ] {
        let mut command = without_sdk();
        command.env("VXTRACE_WORKER", worker);
        Ran::of(replay_on_npu(&mut command, &recording))
            .exits(2)
            .says(cause);
    }
    let mut command = without_sdk();
    command.env("VXTRACE_BRIDGE", recording.beside("absent"));
    let ran = Ran::of(replay_on_npu(&mut command, &recording));
    ran.exits(2).says("vxtrace bridge -o");
}

#[test]
#[ignore = "needs the TIM-VX SDK"]
fn a_bridge_that_was_built_ahead_needs_no_compiler_or_headers() {
    let recording = Recording::sample(2);
    let bridge = recording.beside("my bridge");
    let mut command = cli::vxtrace();
    command.env("CXX", "c++ -g0").args(["bridge", "-o"]);
    Ran::of(command.arg(&bridge)).exits(0);
    assert_eq!(names_in(&bridge), ["libvxtrace-preload.so", "worker"]);

    let mut command = without_sdk();
    command.env("CXX", "false").env("VXTRACE_BRIDGE", &bridge);
    Ran::of(replay_on_npu(&mut command, &recording))
        .exits(0)
        .says("2 outputs");

    let scenario = Scenario::new("plain");
    let mut command = scenario.recorder();
    command.env_remove("TIM_VX_DIR").env("CXX", "false");
    Ran::of(command.env("VXTRACE_BRIDGE", &bridge)).exits(7);
    scenario.assert_replays(1);

    // As over `ssh`: plain pipes, and a shell at the far end.
    let far = "cat | sh -c \"exec './my bridge/worker' $*\" | cat";
    let launcher = script(bridge.parent().unwrap(), "launcher", far);
    let mut command = without_sdk();
    command.current_dir(bridge.parent().unwrap());
    command.env("VXTRACE_WORKER", launcher);
    Ran::of(replay_on_npu(&mut command, &recording))
        .exits(0)
        .says("on npu");
}

#[test]
#[ignore = "needs the TIM-VX SDK"]
fn the_cache_is_built_once() {
    let folder = TempDir::new().unwrap();
    let compiler = script(folder.path(), "cxx", "echo >> calls; exec c++ \"$@\"");
    let devices = |compiler: &Path| {
        let mut command = cli::vxtrace();
        command
            .current_dir(&folder)
            .env("XDG_CACHE_HOME", folder.path());
        Ran::of(command.env("CXX", compiler).arg("devices"))
    };
    devices("absent-c++".as_ref()).says("`absent-c++` cannot be run");
    std::thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| devices(&compiler).says("xpu opens npu"));
        }
    });
    devices(&compiler).says("xpu opens npu");
    // One to read the headers, and one to build.
    assert_eq!(fs::read(folder.path().join("calls")).unwrap().len(), 2);
}

#[test]
#[ignore = "needs the TIM-VX SDK"]
fn a_bridge_for_other_headers_is_refused() {
    let recording = Recording::sample(1);
    let other = recording.beside("other");
    fs::create_dir(&other).unwrap();
    Ran::of(
        Command::new("cp")
            .arg("-r")
            .arg(tim_vx().join("include"))
            .arg(&other),
    )
    .exits(0);
    std::os::unix::fs::symlink(tim_vx().join("lib"), other.join("lib")).unwrap();
    let header = other.join("include/tim/vx/graph.h");
    let (text, method) = (
        fs::read_to_string(&header).unwrap(),
        "virtual bool Compile()",
    );
    let added = format!("virtual void Newer() = 0; {method}");
    fs::write(header, text.replacen(method, &added, 1)).unwrap();
    let variables = [("TIM_VX_DIR", &other), ("XDG_CACHE_HOME", &other)];

    let ran = Ran::of(replay_on_npu(cli::vxtrace().envs(variables), &recording));
    ran.exits(2).says("the bridge does not match");
    let scenario = Scenario::new("plain");
    let ran = Ran::of(scenario.recorder().envs(variables)).exits(7);
    ran.says("Nothing was recorded")
        .says("the bridge does not match");
}
