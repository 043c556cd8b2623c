//! What is reported for each sort of change, and what makes no difference.

use std::fs;

use vx_backend::TensorAttribute::{self, *};
use vx_backend::{
    Context, DataType, Graph, Op, PadType, Quantization, Result, Tensor, TensorSpec, ops,
};
use vxtrace::diff::{Ignore, Kind};
use vxtrace::{Diff, Tolerance};
use vxtrace_tests::Rng;
use vxtrace_tests::cli::run;
use vxtrace_tests::sample::{Recording, Sample, WEIGHTS};

use crate::blueprint::Blueprint;
use crate::{diff, diff_with, headlines};

/// A float tensor of two elements.
fn pair(graph: &Graph, role: TensorAttribute) -> Result<Tensor> {
    graph.create_tensor(&TensorSpec::new(DataType::Float32, [2], role))
}

/// Builds a graph of one operation, and returns its input and output.
fn unary(context: &Context, op: impl Into<Op>) -> Result<[Tensor; 2]> {
    let graph = context.create_graph();
    let (input, output) = (pair(&graph, Input)?, pair(&graph, Output)?);
    graph.create_operation(op).bind(&[&input], &[&output])?;
    Ok([input, output])
}

fn infer([input, output]: &[Tensor; 2], values: &[f32]) -> Result<Vec<f32>> {
    input.copy_data_to_tensor(values)?;
    input.graph().run()?;
    output.to_vec()
}

/// The sample with an edit to its text, run again.
fn edited(old: &str, new: &str) -> Recording {
    let mut recording = Recording::sample(3);
    recording.edit(old, new);
    let again = recording.beside("again");
    let replay = vxtrace::Replay {
        record: Some(again.clone()),
        ..Default::default()
    };
    replay
        .run(&vxtrace::open(&recording.trace).unwrap())
        .unwrap();
    recording.trace = again;
    recording
}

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
fn a_stride_is_one_finding_with_its_line_and_what_follows() {
    let changed = Recording::sample(3);
    changed.edit("{2, 2}", "{2, 1}");
    changed.edit("{3, 2, 2, 1}", "{3, 3, 2, 1}");
    let report = diff(&Recording::sample(3), &changed);
    assert_eq!(headlines(&report), ["Conv2d_0: stride [2, 2] -> [2, 1]"]);
    let finding = &report.findings[0];
    let source = finding.source().unwrap();
    let code = fs::read_to_string(vxtrace_tests::cli::workspace().join(&*source.file)).unwrap();
    assert!(
        code.lines()
            .nth(source.line as usize - 1)
            .unwrap()
            .contains("create_operation(convolution)")
    );
    assert_eq!(
        finding.consequences,
        [
            "another shape: tensor_3 [3, 2, 2, 1] -> [3, 3, 2, 1]",
            "tensor_4 (output of Relu_0): shape [3, 2, 2, 1] -> [3, 3, 2, 1]",
        ]
    );
}

#[test]
fn a_bias_scale_and_outputs_follow_from_the_scale_of_the_weights() {
    let mut changed = edited("ASYMMETRIC, 0.125f", "ASYMMETRIC, 0.0f");
    changed.edit("ASYMMETRIC, 0.25f", "ASYMMETRIC, 0.5f");
    let again = changed.beside("twice");
    run(&[&"replay", &changed.trace, &"--record", &again]).exits(1);
    changed.trace = again;
    let report = diff(&Recording::sample(3), &changed);
    assert_eq!(
        headlines(&report),
        ["tensor_1 (weights of Conv2d_0): scale 0.25 -> 0.5"]
    );
    let consequences = &report.findings[0].consequences;
    assert_eq!(
        consequences[0],
        "tensor_2 (bias of Conv2d_0): scale 0.125 -> 0.0"
    );
    assert!(
        consequences[1].starts_with("tensor_4 (output of Relu_0): in 3 of 3 reads"),
        "{report}"
    );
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

#[test]
fn graphs_pair_up_whichever_thread_came_first() {
    let blueprints = [1, 2, 2, 3].map(|seed| Blueprint::random(&mut Rng::with_seed(seed)));
    let in_order = |blueprints: &[Blueprint]| {
        Recording::of(|context| {
            blueprints
                .iter()
                .try_for_each(|each| each.build(context, &mut Rng::with_seed(0)))
        })
    };
    let threaded = Recording::of(|context| {
        std::thread::scope(|scope| {
            for blueprint in blueprints.iter().rev() {
                scope.spawn(|| blueprint.build(context, &mut Rng::with_seed(1)).unwrap());
            }
        });
        Ok(())
    });
    let report = diff(&in_order(&blueprints), &threaded);
    assert!(report.is_same() && report.compared.graphs == 4, "{report}");

    let mut others = blueprints[1..].to_vec();
    others[2].tensors[0].as_mut().unwrap().scale = 5;
    let report = diff(&threaded, &in_order(&others));
    assert_eq!(
        Vec::from_iter(report.findings.iter().map(|finding| finding.kind)),
        [Kind::Removed, Kind::Tensor],
        "{report}"
    );
}

#[test]
fn among_thousands_of_graphs_the_few_that_differ_are_found() {
    const GRAPHS: usize = 2100;
    let record = |is_changed: bool| {
        Recording::of(|context| {
            let mut numbers = Vec::from_iter(0..GRAPHS);
            Rng::with_seed(is_changed.into()).shuffle(&mut numbers);
            for number in numbers {
                let is_odd_one = |which| f32::from(is_changed && number == which);
                let tensors = unary(
                    context,
                    ops::Linear {
                        a: (number / 2) as f32,
                        b: is_odd_one(700),
                    },
                )?;
                infer(&tensors, &[1.0, 2.0 + is_odd_one(1500)])?;
            }
            Ok(())
        })
    };
    let (a, b) = (record(false), record(true));
    let report = diff(&a, &b);
    let found = Vec::from_iter(report.findings.iter().map(|finding| &finding.message[..]));
    assert_eq!(
        found,
        [
            "b 0.0 -> 1.0",
            "1 of 2 values differs, by 1, at [1]: 2.0 -> 3.0"
        ]
    );
    let same = diff(&a, &a);
    assert!(same.is_same() && same.compared == report.compared);
    assert_eq!(
        [
            same.compared.operations,
            same.compared.inputs,
            same.compared.outputs
        ],
        [GRAPHS; 3]
    );
}

#[test]
fn the_order_of_reads_counts_within_one_thread() {
    let record = |order: [usize; 2], is_threaded: bool| {
        Recording::of(|context| {
            let [input, first] = unary(context, ops::Relu)?;
            let outputs = [first, pair(input.graph(), Output)?];
            input
                .graph()
                .create_operation(ops::Tanh)
                .bind(&[&input], &[&outputs[1]])?;
            input.graph().run()?;
            for output in order.map(|place| &outputs[place]) {
                match is_threaded {
                    true => std::thread::scope(|scope| {
                        scope.spawn(|| output.to_bytes()).join().unwrap()
                    })?,
                    false => output.to_bytes()?,
                };
            }
            Ok(())
        })
    };
    assert!(diff(&record([0, 1], true), &record([1, 0], true)).is_same());
    assert_eq!(
        headlines(&diff(&record([0, 1], false), &record([1, 0], false))),
        ["graph_0: its reads are in another order: [tensor_1, tensor_2] -> [tensor_2, tensor_1]"]
    );
}

#[test]
fn overloads_and_what_the_driver_ignores_make_no_difference() {
    let record = |convolution: ops::Conv2d, shape: &[u32], has_placeholder: bool| {
        Recording::of(|context| {
            let graph = context.create_graph();
            let mut inputs = vec![pair(&graph, Input)?, pair(&graph, Constant)?];
            inputs.extend(has_placeholder.then(|| graph.create_tensor_placeholder()));
            let output =
                graph.create_tensor(&TensorSpec::new(DataType::Float32, shape, Transient))?;
            graph
                .create_operation(convolution)
                .bind(&Vec::from_iter(&inputs), &[&output])
                .map(drop)
        })
    };
    let long = |ksize| ops::Conv2d {
        weights: 8,
        ksize,
        padding: PadType::None,
        dilation: [0, 0],
        ..Default::default()
    };
    let verbose = record(long([3, 3]), &[9, 9], true);
    assert!(diff(&record(ops::Conv2d::default(), &[], false), &verbose).is_same());
    assert_eq!(
        headlines(&diff(&verbose, &record(long([5, 5]), &[], false))),
        ["Conv2d_0: ksize [3, 3] -> [5, 5]"]
    );
}

#[test]
fn a_text_from_the_vendors_tracer_equals_our_recording_of_its_calls() {
    let text = "\
auto ctx_0 = tim::vx::Context::Create();
auto graph_0 = ctx_0->CreateGraph();
auto quant_0 = tim::vx::Quantization((tim::vx::QuantType)1, 0.023528, 3);
auto spec_0 = tim::vx::TensorSpec((tim::vx::DataType)2, trace::Replayer::get_vector<unsigned int>(0, 1), (tim::vx::TensorAttribute)16, quant_0);
auto spec_1 = tim::vx::TensorSpec((tim::vx::DataType)2, trace::Replayer::get_vector<unsigned int>(0, 1), (tim::vx::TensorAttribute)8, quant_0);
auto tensor_0 = graph_0->CreateTensor(spec_0, nullptr);
auto tensor_1 = graph_0->CreateTensor(spec_1, nullptr);
auto LeakyRelu_0 = graph_0->CreateOperation<tim::vx::ops::LeakyRelu>(0.333333);
LeakyRelu_0->BindInput(tensor_1);
LeakyRelu_0->BindOutput(tensor_0);
graph_0->Compile();
tensor_1->CopyDataToTensor(trace::Replayer::get_vector<char>(4, 2).data(), 2);
graph_0->Run();
tensor_0->CopyDataFromTensor(trace::Replayer::get_vector<char>(6, 2).data());
";
    let theirs = Recording::written(text, &[2, 0, 0, 0, 7, 9, 0, 0]);
    let ours = |scale| {
        Recording::of(|context| {
            let graph = context.create_graph();
            let spec = |role| {
                TensorSpec::new(DataType::Uint8, [2], role)
                    .quantized(Quantization::asymmetric(scale, 3))
            };
            let (input, output) = (
                graph.create_tensor_from(&spec(Input), &[7u8, 9])?,
                graph.create_tensor(&spec(Output))?,
            );
            graph
                .create_operation(ops::LeakyRelu { alpha: 1.0 / 3.0 })
                .bind(&[&input], &[&output])?;
            graph.run()?;
            output.to_bytes().map(drop)
        })
    };
    run(&[&"diff", &theirs.trace, &ours(0.023528477).trace])
        .exits(0)
        .says("not compared");
    assert!(!diff(&theirs, &ours(0.023529)).is_same());
    assert!(!diff(&ours(0.023528), &ours(0.023528477)).is_same());

    let lost = Recording::written(
        &text.replace("(4, 2).data(), 2", "(4, 0).data(), 0"),
        &[2, 0, 0, 0, 7, 9, 0, 0],
    );
    run(&[&"diff", &lost.trace, &lost.trace])
        .exits(2)
        .says("lost data");
}

#[test]
fn a_call_that_now_fails_explains_what_is_missing_after_it() {
    let record = |size: usize| {
        Recording::of(|context| {
            let [input, output] = unary(context, ops::Relu)?;
            if input.copy_bytes_to_tensor(&vec![1; size]).is_ok() {
                input.graph().run()?;
                output.to_bytes()?;
            }
            Ok(())
        })
    };
    let (fine, failing) = (record(8), record(3));
    let report = diff(&fine, &failing);
    assert!(
        matches!(&headlines(&report)[..], [only] if only.starts_with("CopyDataToTensor: now fails: tensor_0")),
        "{report}"
    );
    assert!(
        report.findings[0]
            .source()
            .is_some_and(|source| source.file.ends_with("findings.rs"))
    );
    assert!(
        report.findings[0]
            .consequences
            .contains(&"graph_0: 1 run -> 0 runs".into())
    );
    assert!(headlines(&diff(&failing, &fine))[0].contains("no longer fails"));
    assert!(diff(&failing, &record(3)).is_same());
}

#[test]
fn a_trace_cut_anywhere_never_equals_the_whole() {
    let (whole, cut) = (Recording::sample(2), Recording::sample(2));
    let binary = fs::read(cut.trace.join("trace_bin.bin")).unwrap();
    fs::remove_file(cut.trace.join("trace_log.cc")).unwrap();
    for len in (16..binary.len()).rev().step_by(23) {
        fs::write(cut.trace.join("trace_bin.bin"), &binary[..len]).unwrap();
        for report in [diff(&whole, &cut), diff(&cut, &whole)] {
            assert!(
                matches!(&report.findings[..], [only] if only.kind == Kind::CutOff),
                "{len} bytes:\n{report}"
            );
        }
    }
}

#[test]
fn nothing_to_compare_is_not_the_same() {
    let empty = Recording::of(|context| pair(&context.create_graph(), Input).map(drop));
    run(&[&"diff", &empty.trace, &empty.trace])
        .exits(2)
        .says("nothing to compare");
    run(&[&"diff", &empty.trace, &Recording::sample(1).trace]).exits(1);
    run(&[&"diff", &empty.trace, &empty.beside("absent")])
        .exits(2)
        .says("absent");
}

#[test]
fn binaries_are_compared_as_graphs() {
    let compile = |context: &Context, alpha, is_reordered: bool| {
        let graph = context.create_graph();
        let early = is_reordered.then(|| pair(&graph, Output)).transpose()?;
        let (input, output) = (
            pair(&graph, Input)?,
            early.map_or_else(|| pair(&graph, Output), Ok)?,
        );
        graph
            .create_operation(ops::LeakyRelu { alpha })
            .bind(&[&input], &[&output])?;
        graph.compile_to_binary()
    };
    let record = |alpha, is_reordered, is_traced: bool| {
        let outside = Context::on("cpu").unwrap();
        Recording::of(|context| {
            let binary = compile(
                if is_traced { context } else { &outside },
                alpha,
                is_reordered,
            )?;
            let nbg = ops::NBG {
                binary,
                input_count: 1,
                output_count: 1,
            };
            infer(&unary(context, nbg)?, &[-1.0, 1.0]).map(drop)
        })
    };
    for is_traced in [false, true] {
        let first = record(0.5, false, is_traced);
        assert!(diff(&first, &record(0.5, true, is_traced)).is_same());
        let report = diff(&first, &record(0.25, true, is_traced));
        assert!(
            report.findings.len() == 1
                && report
                    .to_string()
                    .contains("LeakyRelu_0: alpha 0.5 -> 0.25"),
            "{report}"
        );
    }
}
