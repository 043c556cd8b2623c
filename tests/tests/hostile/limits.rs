//! Tiny files that ask for too much are refused before it is spent.

use vx_backend::TensorAttribute::{Constant, Input, Output};
use vx_backend::{DataType, TensorSpec, ops};
use vxtrace_tests::cli::{self, Ran, run};
use vxtrace_tests::sample::Recording;

/// A trace of one operation from an input of this shape to a transient tensor.
fn one(shape: &str, operation: &str, inputs: usize) -> String {
    let inputs = vec!["x"; inputs].join(", ");
    format!(
        "using namespace tim::vx;
        auto context = Context::Create();
        auto graph = context->CreateGraph();
        auto x = graph->CreateTensor(TensorSpec(DataType::FLOAT32, {{{shape}}}, TensorAttribute::INPUT));
        auto y = graph->CreateTensor(TensorSpec(DataType::FLOAT32, {{}}, TensorAttribute::TRANSIENT));
        auto op = graph->CreateOperation<ops::{operation};
        op->BindInputs({{{inputs}}});
        op->BindOutput(y);
        graph->Run();"
    )
}

fn replay_confined(recording: &Recording) -> Ran {
    Ran::of(cli::confined().arg("replay").arg(&recording.trace))
}

#[test]
fn huge_tensors_endless_work_and_deep_nesting_are_refused() {
    let deep = |open: &str| format!("auto x = {}", open.repeat(100_000));
    let copies =
        |line: &str| one("1", "Relu>()", 1) + "std::vector<int> v(500000, 1);" + &line.repeat(200);
    let same_pool = "Pool2d>(PoolType::MAX, PadType::SAME, {999, 999}, {1, 1})";
    let cases = [
        (one("30000, 30000", "Relu>()", 1), "elements"),
        (
            one("4294967295, 4294967295, 4294967295", "Relu>()", 1),
            "elements",
        ),
        (one("2, 2", "Tile>({9000, 9000})", 1), "elements"),
        (one("2, 2", "Broadcast>({2, 2, 60000000})", 1), "elements"),
        (one("999, 999, 1, 1", same_pool, 1), "multiply-adds"),
        (one("4000, 4000", "Matmul>()", 2), "multiply-adds"),
        (
            one(
                "999, 999, 1, 1",
                "Conv2d>(PadType::SAME, {1, 1}, {1, 1})",
                2,
            ),
            "multiply-adds",
        ),
        (
            one(
                "999999",
                "LocalResponseNormalization>(999999, 1, 1, 1, 0)",
                1,
            ),
            "multiply-adds",
        ),
        (
            one("1", "Reshape>(std::vector<uint32_t>(4000000000, 1))", 1),
            "limit",
        ),
        (one("1, 1, 1, 1, 1, 1, 1, 1, 1", "Relu>()", 1), "limit is 8"),
        (
            copies("auto q = Quantization(QuantType::SYMMETRIC_PER_CHANNEL, 0, v, {0});"),
            "limit",
        ),
        (copies("graph->CreateOperation<ops::Reshape>(v);"), "limit"),
        (deep("("), "nest"),
        (deep("{"), "nest"),
        (deep("-"), "nest"),
        (deep("std::vector<"), "nest"),
        (deep("(int)"), "nest"),
    ];
    for (text, cause) in cases {
        println!("{text:.600}");
        replay_confined(&Recording::written(&text, &[]))
            .exits(2)
            .says(cause);
    }
}

#[test]
fn a_compiled_graph_cannot_hide_its_cost() {
    let recording = Recording::of(|context| {
        let spec = |shape: [u32; 2], role| TensorSpec::new(DataType::Float32, shape, role);
        let (inner, outer) = (context.create_graph(), context.create_graph());
        let zeros = inner.create_tensor(&spec([30000, 30000], Constant))?;
        let sum = ops::ReduceSum {
            axis: vec![0, 1],
            keep_dims: true,
        };
        let result = inner.create_tensor(&spec([1, 1], Output))?;
        inner.create_operation(sum).bind(&[&zeros], &[&result])?;
        // A copy, so that the trace holds the bytes and not the graph that made them.
        let binary = inner.model().to_binary().to_vec().into();
        let nbg = ops::NBG {
            binary,
            input_count: 0,
            output_count: 1,
        };
        let result = outer.create_tensor(&spec([1, 1], Output))?;
        outer.create_operation(nbg).bind(&[], &[&result])?;
        outer.compile()
    });
    recording.edit("{30000, 30000}", "{1, 1}");
    replay_confined(&recording)
        .exits(2)
        .says("--raise-limits")
        .says("graph_1->Compile()");
}

#[test]
fn the_flag_that_a_refusal_names_is_enough() {
    let text = one("7000, 7000", "Relu>()", 1).replace("graph->Run();", "");
    let recording = Recording::written(&text, &[]);
    run(&[&"replay", &recording.trace])
        .exits(2)
        .says("line 4")
        .says("--raise-limits 2");
    run(&[&"replay", &recording.trace, &"--raise-limits", &"2"]).exits(0);
}

#[test]
fn graphs_count_only_while_they_live() {
    let record = |keeps: bool| {
        let recording = Recording::of(|context| {
            let spec = TensorSpec::new(DataType::Uint8, [4000, 4000], Input);
            let mut kept = Vec::new();
            for _ in 0..20 {
                let tensor = context.create_graph().create_tensor(&spec)?;
                kept.extend(keeps.then_some(tensor));
            }
            Ok(())
        });
        replay_confined(&recording)
    };
    record(false).exits(0);
    record(true).exits(2).says("elements");
}

#[test]
fn every_command_that_computes_has_the_limits() {
    let recording = Recording::written(&one("4000, 4000", "Matmul>()", 2), &[]);
    for arguments in [
        &["compare", "trace", "--device", "cpu"][..],
        &["reduce", "trace", "--check", "true", "-o", "out"],
    ] {
        Ran::of(
            cli::confined()
                .current_dir(recording.beside(""))
                .args(arguments),
        )
        .exits(2)
        .says("--raise-limits");
    }
}
