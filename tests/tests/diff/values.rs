//! Differences in weights, inputs and outputs.

use vx_backend::ops;
use vxtrace::diff::{Ignore, Kind};
use vxtrace::{Diff, Tolerance};
use vxtrace_tests::cli::run;
use vxtrace_tests::sample::{Recording, Sample, WEIGHTS};

use crate::tiny::{infer, unary};
use crate::{diff, diff_with, headlines};

/// The trace with other values in place of what it read.
fn with_outputs(recording: &Recording, values: &[u8]) -> Recording {
    use vxtrace_tracer::{Data, Event, Writer};
    let copy = Recording::sample(0);
    let mut writer = Writer::create(&copy.trace).unwrap();
    for event in vxtrace::open(&recording.trace).unwrap().events() {
        let mut event = event.unwrap();
        if let Event::Call(_, Some(outcome)) = &mut event {
            outcome.outputs.fill(Data::Inline(values.to_vec().into()));
        }
        writer.write(event).unwrap();
    }
    writer.finish().unwrap();
    copy
}

#[test]
fn weights_are_counted_and_measured_or_ignored() {
    let record = |weights: [u8; 18]| {
        Recording::of(|context| {
            let sample = Sample::new(context)?;
            sample.graph.operations()[0].inputs()[1].copy_data_to_tensor(&weights)?;
            sample.run(0).map(drop)
        })
    };
    let mut weights = WEIGHTS;
    (weights[4], weights[17]) = (WEIGHTS[4] - 90, WEIGHTS[17] + 1);
    let (a, b) = (Recording::sample(1), record(weights));
    assert!(diff(&a, &record(WEIGHTS)).is_same());
    assert_eq!(
        headlines(&diff(&a, &b)),
        [
            "tensor_1 (weights of Conv2d_0): 2 of 18 values differ, by up to 90, first at [1, 1, 0, 0]: 190 -> 100"
        ]
    );
    run(&[&"diff", &a.trace, &b.trace, &"--ignore", &"weights"])
        .exits(1)
        .says("tensor_4");
    run(&[&"diff", &a.trace, &b.trace, &"--ignore", &"weights,outputs"])
        .exits(0)
        .says("ignored: outputs, weights");
}

#[test]
fn inputs_count_as_the_runs_see_them() {
    let record = |frames: &[&[[f32; 2]]]| {
        Recording::of(|context| {
            let [input, output] = unary(context, ops::Relu)?;
            for writes in frames {
                writes
                    .iter()
                    .try_for_each(|values| input.copy_data_to_tensor(values))?;
                input.graph().run()?;
                output.to_bytes()?;
            }
            Ok(())
        })
    };
    let (zeros, x, y) = ([0.0; 2], [1.0, 2.0], [1.0, 2.5]);
    let a = record(&[&[zeros], &[x], &[x], &[x]]);
    assert!(diff(&a, &record(&[&[], &[y, x], &[], &[]])).is_same());
    let b = record(&[&[zeros], &[x], &[y], &[]]);
    let report = diff(&a, &b);
    assert_eq!(
        headlines(&report),
        [
            "tensor_0 (input): in 2 of 4 runs, first run 2, 1 of 2 values differs, by 0.5, at [1]: 2.0 -> 2.5"
        ]
    );
    assert_eq!(report.findings[0].consequences.len(), 1);
    let ignore = Ignore {
        inputs: true,
        ..Ignore::default()
    };
    let report = diff_with(
        Diff {
            ignore,
            ..Diff::default()
        },
        &a,
        &b,
    );
    assert_eq!(report.findings[0].kind, Kind::Outputs);
}

#[test]
fn outputs_are_exact_unless_a_tolerance_is_given() {
    let base = Recording::of(|context| infer(&unary(context, ops::Relu)?, &[1.0, 2.0]).map(drop));
    let with = |values: [f32; 2]| with_outputs(&base, bytemuck::cast_slice(&values));
    let (absolute, relative) = (
        Tolerance {
            absolute: 0.3,
            ..Default::default()
        },
        Tolerance {
            relative: 0.1,
            ..Default::default()
        },
    );
    let other_nan = f32::from_bits(f32::NAN.to_bits() + 1);
    for (old, new, tolerance, is_same) in [
        ([1.0, 2.0], [1.0, 2.0000002], Tolerance::default(), false),
        ([1.0, 2.0], [1.25, 2.0], absolute, true),
        ([1.0, 2.0], [1.5, 2.0], absolute, false),
        ([1.0, 2.0], [1.0, 2.15], relative, true),
        ([1.0, 2.0], [1.15, 2.0], relative, false),
        (
            [f32::NAN, 2.0],
            [other_nan, 2.0],
            Tolerance::default(),
            true,
        ),
        ([1.0, 2.0], [f32::NAN, 2.0], absolute, false),
        ([f32::NAN, 2.0], [1.0, 2.0], relative, false),
    ] {
        let report = diff_with(
            Diff {
                tolerance,
                ..Diff::default()
            },
            &with(old),
            &with(new),
        );
        assert_eq!(report.is_same(), is_same, "{old:?} {new:?}\n{report}");
    }
    let sample = Recording::sample(1);
    let [a, b] = [60, 62].map(|value| with_outputs(&sample, &[value; 12]));
    run(&[&"diff", &a.trace, &b.trace, &"--steps", &"1"])
        .exits(1)
        .says("12 of 12 values differ, by up to 2");
    run(&[&"diff", &a.trace, &b.trace, &"--steps", &"2"])
        .exits(0)
        .says("1 output differed within the tolerance");
}

#[test]
fn an_output_that_feeds_another_graph_is_no_second_cause() {
    let record = |a: f32| {
        Recording::of(|context| {
            let (second, first) = (
                unary(context, ops::Neg)?,
                unary(context, ops::Linear { a, b: 0.0 })?,
            );
            infer(&second, &infer(&first, &[1.0, 2.0])?).map(drop)
        })
    };
    let report = diff(&record(1.0), &record(2.0));
    assert_eq!(headlines(&report), ["Linear_0: a 1.0 -> 2.0"]);
    assert_eq!(report.findings[0].consequences.len(), 2);
    assert_eq!(report.findings[0].graph.as_deref(), Some("graph_1"));
}
