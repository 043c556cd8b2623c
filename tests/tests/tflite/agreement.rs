//! Every operator against LiteRT, and against itself in other layouts and on constants.

use std::process::Command;

use rayon::prelude::*;
use vxtrace_tests::cli::Ran;

use crate::operators::{Case, ROWS, cases};
use crate::sketch::{Feed, Output, Sketch};

/// Fails with every case that has a fault.
pub fn assert_none(faults: impl ParallelIterator<Item = (Case, Option<String>)>) {
    let faults = faults.filter_map(|(case, fault)| Some(format!("{case}: {}", fault?)));
    let faults: Vec<_> = faults.collect();
    assert!(
        faults.is_empty(),
        "{} faults:\n{}",
        faults.len(),
        faults.join("\n")
    );
}

fn fault(sketch: &Sketch, device: &str, expected: &[Output]) -> Option<String> {
    match sketch.run(device) {
        Ok(found) => sketch.difference(&found, expected),
        Err(error) => Some(error.to_string()),
    }
}

#[test]
fn every_supported_operator_is_drawn() {
    let mut kinds = Vec::from_iter(ROWS.iter().map(|row| row.0));
    kinds.dedup();
    assert_eq!(kinds, vx_tflite::supported_operators());
}

#[test]
fn results_depend_neither_on_layouts_nor_on_what_is_constant() {
    assert_none(cases(3).into_par_iter().map(|case| {
        let fault = match case.sketch(Feed::Plain).run("cpu") {
            Ok(expected) => [Feed::Transposed, Feed::Constant]
                .into_iter()
                .find_map(|feed| {
                    Some(format!(
                        "{feed:?}: {}",
                        fault(&case.sketch(feed), "cpu", &expected)?
                    ))
                }),
            Err(error) => Some(error.to_string()),
        };
        (case, fault)
    }));
}

#[test]
#[ignore = "needs python3 with ai-edge-litert"]
fn every_operator_agrees_with_litert() {
    let (cases, folder) = (cases(12), tempfile::tempdir().unwrap());
    let draw = |(number, case): (usize, &Case)| {
        let sketch = case.sketch([Feed::Transposed, Feed::Plain][case.seed as usize % 2]);
        let write = |ending, content| {
            std::fs::write(folder.path().join(format!("{number}.{ending}")), content)
        };
        write("tflite", sketch.file.tree().to_bytes()).unwrap();
        write("inputs", sketch.inputs.concat()).unwrap();
        if sketch.is_optimized {
            write("optimized", Vec::new()).unwrap();
        }
        sketch
    };
    let sketches: Vec<_> = cases.par_iter().enumerate().map(draw).collect();
    let script = include_str!("litert.py");
    let ran = Ran::of(
        Command::new("python3")
            .args(["-c", script])
            .arg(folder.path()),
    );
    let answers: Vec<_> = ran.stdout.lines().collect();
    if let Some(case) = cases.get(answers.len()) {
        panic!("LiteRT stopped at {case}:\n{}", ran.stderr);
    }
    assert_none(
        (&cases, sketches, answers)
            .into_par_iter()
            .map(|(&case, sketch, answer)| {
                let Ok(reads) = serde_json::from_str::<Vec<(Vec<usize>, Vec<u8>)>>(answer) else {
                    return (case, Some(format!("LiteRT says {answer}")));
                };
                let reads = reads.iter().zip((0..sketch.outputs.len()).cycle());
                let expected =
                    reads.map(|((shape, bytes), index)| sketch.decode(index, shape, bytes));
                (case, fault(&sketch, "cpu", &Vec::from_iter(expected)))
            }),
    );
    println!("{} models agree", cases.len());
}
