//! The project's own golden traces, and how goldens behave.

use std::fs;
use std::path::Path;

use tempfile::TempDir;
use vx_backend::Context;
use vxtrace::{Golden, JobResult, assert_golden};
use vxtrace_tests::Rng;
use vxtrace_tests::cli::{Ran, command, run};
use vxtrace_tests::sample::Sample;

use crate::blueprint::Blueprint;

const FILES: [&str; 2] = ["trace_log.cc", "trace_bin.bin"];

fn sample(seeds: &[u64]) -> JobResult<()> {
    let sample = Sample::new(&Context::on("cpu")?)?;
    Ok(seeds
        .iter()
        .try_for_each(|&seed| sample.run(seed).map(drop))?)
}

#[test]
fn own_convolution() {
    assert_golden("goldens/convolution", || sample(&[0, 1]));
}

#[test]
fn own_convolution_with_hashes() {
    let golden = Golden {
        hash_over: Some(16),
        ..Golden::new("goldens/hashed")
    };
    golden.assert(|| sample(&[0, 1]));
}

#[test]
fn own_residual_blocks() {
    assert_golden("goldens/residual", || {
        Ok(Blueprint::residual(2).build(&Context::on("cpu")?, &mut Rng::with_seed(0))?)
    });
}

/// Runs the tests above as `cargo test` would in `folder`, with only these variables.
fn own_tests(folder: &Path, variables: &[(&str, &str)]) -> Ran {
    let mut tests = command(std::env::current_exe().unwrap());
    Ran::of(
        tests
            .arg("golden::own_")
            .current_dir(folder)
            .env_clear()
            .envs(variables.iter().copied()),
    )
}

/// A golden that is only read.
fn checked_in(name: &str) -> Golden {
    Golden {
        update: false,
        ..Golden::new(Path::new("goldens").join(name))
    }
}

#[test]
fn the_variable_writes_the_very_bytes_that_are_checked_in_but_never_in_ci() {
    let folder = TempDir::new().unwrap();
    own_tests(folder.path(), &[])
        .exits(101)
        .says("is missing")
        .says("VXTRACE_UPDATE=1");
    own_tests(folder.path(), &[("VXTRACE_UPDATE", "1"), ("CI", "true")])
        .exits(101)
        .says("never written in CI");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);

    own_tests(folder.path(), &[("VXTRACE_UPDATE", "1")])
        .exits(0)
        .says("3 passed");
    // A golden of something else is replaced.
    let goldens = folder.path().join("goldens");
    for file in FILES {
        fs::copy(
            goldens.join("residual").join(file),
            goldens.join("convolution").join(file),
        )
        .unwrap();
    }
    own_tests(folder.path(), &[])
        .exits(101)
        .says("differs from the recording");
    own_tests(folder.path(), &[("VXTRACE_UPDATE", "1")]).exits(0);
    for name in ["convolution", "hashed", "residual"] {
        assert_eq!(
            fs::read_dir(goldens.join(name)).unwrap().count(),
            FILES.len()
        );
        for file in FILES.map(|file| Path::new("goldens").join(name).join(file)) {
            let bytes = fs::read(folder.path().join(&file)).unwrap();
            assert!(bytes == fs::read(&file).unwrap(), "{file:?} has changed");
            let text = String::from_utf8_lossy(&bytes);
            assert!(
                ![".rs", "cpu", "numerics"]
                    .iter()
                    .any(|word| text.contains(word))
            );
        }
    }
}

#[test]
fn a_difference_fails_with_the_diff_and_a_hash_says_only_changed() {
    let error = |name| {
        checked_in(name)
            .check(|| sample(&[0, 2]))
            .unwrap_err()
            .to_string()
    };
    let whole = error("convolution");
    assert!(
        whole.contains("tensor_0 (input): in run 1, 35 of 35 values differ")
            && whole.contains("sample.rs:"),
        "{whole}"
    );
    assert!(error("hashed").contains("tensor_0 (input): in run 1, changed\n"));
    let other_weights = checked_in("hashed").check(|| {
        let sample = Sample::new(&Context::on("cpu")?)?;
        sample.graph.operations()[0].inputs()[1].copy_data_to_tensor(&[1u8; 18])?;
        Ok((0..2).try_for_each(|seed| sample.run(seed).map(drop))?)
    });
    assert!(
        other_weights
            .unwrap_err()
            .to_string()
            .contains("tensor_1 (weights of Conv2d_0): changed\n")
    );

    run(&[&"replay", &"goldens/convolution"])
        .exits(0)
        .says("Checked 2 outputs");
    run(&[&"replay", &"goldens/hashed"])
        .exits(2)
        .says("only a hash");
    run(&[&"diff", &"goldens/hashed", &"goldens/convolution"]).exits(0);
}

#[test]
fn what_would_prove_nothing_fails_with_advice() {
    let folder = TempDir::new().unwrap();
    let golden = |update| Golden {
        update,
        ..Golden::new(folder.path())
    };
    let fails = |result: vxtrace::Result<()>, words: &str| {
        let error = result.unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    };
    let outside = Sample::new(&Context::on("cpu").unwrap()).unwrap();
    fails(
        golden(true).check(|| Ok(outside.run(0).map(drop)?)),
        "Create the context, and all that comes from it, inside",
    );
    fails(
        golden(true).check(|| Ok(Context::on("cpu").map(drop)?)),
        "built no graph",
    );
    fails(
        golden(true).check(|| sample(&[0]).and(Err("no camera".into()))),
        "the closure failed: no camera",
    );
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);

    FILES
        .iter()
        .for_each(|file| fs::write(folder.path().join(file), "").unwrap());
    fails(golden(false).check(|| sample(&[0])), "cannot be used");
    fs::copy("goldens/hashed/trace_log.cc", folder.path().join(FILES[0])).unwrap();
    fails(golden(false).check(|| sample(&[0, 1])), "VXTRACE_UPDATE=1");
}
