//! `vxtrace diff` on graphs of 10,000 and of 100,000 operations, and on long traces that differ.

use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use vx_backend::TensorAttribute::*;
use vx_backend::{DataType, Op, TensorSpec, ops};
use vxtrace_tests::Rng;
use vxtrace_tests::cli::{Ran, command, confined, vxtrace};
use vxtrace_tests::sample::{Recording, Sample};

use crate::setting::Setting;
use crate::table;
use crate::timing::{process, race};

const SIZES: [usize; 2] = [10_000, 100_000];
const CALLS: u64 = 1_000_000;

/// The seed of each run's frame.
type Seeds = fn(u64) -> u64;

pub fn run(setting: &Setting) -> Result<()> {
    table::head(&[
        "identical residual blocks, shuffled",
        "10,000 operations",
        "100,000",
        "ratio",
    ]);
    let originals = SIZES.map(|size| blocks(size, 0));
    for (name, insertions) in [
        ("the same", 0),
        ("one insertion", 1),
        ("twenty insertions", 20),
    ] {
        if setting.wants(name) {
            let others = SIZES.map(|size| blocks(size, insertions));
            let time = |size: usize| diff([&originals[size], &others[size]], insertions, vxtrace());
            let [small, large] = race(Duration::from_secs(2), [&mut || time(0), &mut || time(1)])?;
            table::row(
                name,
                &[
                    table::time(small),
                    table::time(large),
                    table::number(large / small),
                ],
            );
        }
    }
    println!();

    table::head(&[
        "a million calls of one graph",
        "`diff`",
        "`sha256sum`",
        "ratio",
    ]);
    let original = frames(|seed| seed);
    let cases: [(_, Seeds); 2] = [
        (
            "one other frame",
            |seed| if seed == 300_000 { 0 } else { seed },
        ),
        ("all frames differ", |seed| seed + 1),
    ];
    for (name, seed) in cases.into_iter().filter(|case| setting.wants(case.0)) {
        let recordings = [&original, &frames(seed)];
        let files = recordings
            .map(|each| ["trace_log.cc", "trace_bin.bin"].map(|file| each.trace.join(file)));
        let mut hash = || process(command("sha256sum").args(files.as_flattened()));
        let [own, baseline] = race(
            Duration::from_secs(2),
            [&mut || diff(recordings, 1, confined()), &mut hash],
        )?;
        table::row(
            name,
            &[
                table::time(own),
                table::time(baseline),
                table::number(own / baseline),
            ],
        );
    }
    println!();
    Ok(())
}

/// The seconds that the process takes to report exactly so many findings.
fn diff(recordings: [&Recording; 2], findings: usize, mut command: Command) -> Result<f64> {
    command.args(["diff", "--json"]);
    let start = Instant::now();
    let ran = Ran::of(command.args(recordings.map(|recording| &recording.trace)));
    let seconds = start.elapsed().as_secs_f64();
    let found = ran.json()["findings"].as_array().map(Vec::len);
    ensure!(
        found == Some(findings),
        "{found:?} findings, and not {findings}"
    );
    Ok(seconds)
}

fn frames(seed_of: Seeds) -> Recording {
    Recording::of(|context| {
        let sample = Sample::new(context)?;
        (0..CALLS / 3).try_for_each(|run| sample.run(seed_of(run)).map(drop))
    })
}

/// Blocks of four operations with equal weights, created in a new order each time.
fn blocks(operations: usize, insertions: usize) -> Recording {
    let (mut roles, mut nodes) = (vec![Input], Vec::<(Op, Vec<usize>, usize)>::new());
    let mut last = 0;
    for block in 0..operations / 4 {
        roles.push(Constant);
        let (start, weights) = (last, roles.len() - 1);
        let mut steps: Vec<(Op, _)> = vec![
            (ops::Sub.into(), Some(weights)),
            (ops::Relu.into(), None),
            (ops::Add.into(), Some(start)),
            (ops::Relu.into(), None),
        ];
        if block % 100 == 50 && block / 100 < insertions {
            steps.insert(1, (ops::Relu.into(), None));
        }
        for (op, second) in steps {
            roles.push(Transient);
            nodes.push((
                op,
                [last].into_iter().chain(second).collect(),
                roles.len() - 1,
            ));
            last = roles.len() - 1;
        }
    }
    roles[last] = Output;
    Recording::of(|context| {
        let (graph, mut rng) = (context.create_graph(), Rng::new());
        let mut order = Vec::from_iter(0..roles.len());
        rng.shuffle(&mut order);
        rng.shuffle(&mut nodes);
        let mut tensors = std::collections::HashMap::new();
        for id in order {
            let spec = TensorSpec::new(DataType::Float32, [4], roles[id]);
            tensors.insert(id, graph.create_tensor_from(&spec, &[1.0f32; 4])?);
        }
        for (op, inputs, output) in nodes {
            let inputs = Vec::from_iter(inputs.iter().map(|input| &tensors[input]));
            graph
                .create_operation(op)
                .bind(&inputs, &[&tensors[&output]])?;
        }
        Ok(())
    })
}
