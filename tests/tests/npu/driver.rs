//! Whatever the application or the driver does, the application gets a result or an error.

use std::fs;

use vx_backend::TensorAttribute::{Input, Output};
use vx_backend::device::bridge::Part;
use vx_backend::{
    Context, DataType, ErrorKind, Graph, Op, ResizeType, Result, SharedBuffer, TensorSpec, ops,
};
use vxtrace_tests::cli::{self, Ran};
use vxtrace_tests::sample::{Recording, Sample};

use crate::rig::{compile, names_in};

/// A graph of one operation, with the shapes of its input and its output.
fn single(context: &Context, op: impl Into<Op>, shapes: [&[u32]; 2]) -> Result<Graph> {
    let graph = context.create_graph();
    let input = graph.create_tensor(&TensorSpec::new(DataType::Float32, shapes[0], Input))?;
    let output = graph.create_tensor(&TensorSpec::new(DataType::Float32, shapes[1], Output))?;
    graph.create_operation(op).bind(&[&input], &[&output])?;
    Ok(graph)
}

/// A valid graph on which the driver segfaults.
fn crashing(context: &Context) -> Result<Graph> {
    let unstack = ops::Unstack {
        axis: -1,
        output_num: 1,
    };
    single(context, unstack, [&[4, 1], &[4]])
}

/// A valid graph for which the driver has no kernel.
fn refused(context: &Context) -> Result<Graph> {
    let resize = ops::Resize {
        resize_type: ResizeType::Area,
        factor: 0.5,
        ..Default::default()
    };
    single(context, resize, [&[4, 4, 1, 1], &[2, 2, 1, 1]])
}

fn expected(seed: u64) -> Vec<u8> {
    let sample = Sample::new(&Context::on("cpu").unwrap());
    sample.unwrap().run(seed).unwrap()
}

#[test]
#[ignore = "needs the TIM-VX SDK"]
fn graphs_outlive_their_context_and_a_crash_of_another() -> Result<()> {
    let context = Context::on("npu0:1")?;
    let sample = Sample::new(&context)?;
    assert_eq!(sample.run(0)?, expected(0));
    let error = crashing(&context)?.run().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Crashed, "{error}");
    assert_eq!(
        refused(&context)?.run().unwrap_err().kind(),
        ErrorKind::Refused
    );
    drop(context);
    assert_eq!(sample.run(1)?, expected(1));
    Ok(())
}

#[test]
#[ignore = "needs the TIM-VX SDK"]
fn threads_run_at_once_on_one_stream_and_on_two() {
    std::thread::scope(|scope| {
        for (seed, locator) in (0..).zip(["npu0:2", "npu0:2", "npu0:2", "npu0:3"]) {
            scope.spawn(move || {
                let sample = Sample::new(&Context::on(locator).unwrap()).unwrap();
                for _ in 0..4 {
                    assert_eq!(sample.run(seed).unwrap(), expected(seed));
                }
            });
        }
    });
}

#[test]
#[ignore = "needs the TIM-VX SDK"]
fn calls_that_tim_vx_punishes_work() -> Result<()> {
    let context = Context::on("npu0:4")?;
    let sample = Sample::new(&context)?;
    sample.graph.compile()?;
    let mut frame = [0_u8; 35];
    vxtrace_tests::Rng::with_seed(7).fill(&mut frame);
    sample.input.swap_buffer(&SharedBuffer::copy_of(&frame)?)?;
    sample.graph.run()?;
    assert_eq!(sample.output.to_vec::<u8>()?, expected(7));
    assert!(sample.input.copy_data_to_tensor(&frame[1..]).is_err());

    let negation = single(&context, ops::Neg, [&[2], &[2]])?;
    negation.compile()?;
    let binary = ops::NBG {
        binary: negation.compile_to_binary()?,
        ..Default::default()
    };
    drop(negation);
    let graph = single(&context, binary, [&[2], &[2]])?;
    graph.inputs_tensor()[0].copy_data_to_tensor(&[1.5_f32, -2.0])?;
    graph.run()?;
    assert_eq!(graph.outputs_tensor()[0].to_vec::<f32>()?, [-1.5, 2.0]);

    let invalid = single(&context, ops::Neg, [&[2], &[3]])?.compile();
    assert_eq!(invalid.unwrap_err().kind(), ErrorKind::Invalid);
    Ok(())
}

#[test]
#[ignore = "needs the TIM-VX SDK"]
fn a_crash_or_a_refusal_is_a_finding_and_leaves_no_litter() {
    for (build, words) in [
        (crashing as fn(&Context) -> _, "SIGSEGV"),
        (refused, "Create node[0] RESIZE fail"),
    ] {
        let recording = Recording::of(|context| build(context)?.run());
        let folder = recording.beside("empty");
        fs::create_dir(&folder).unwrap();
        let mut command = cli::vxtrace();
        command.current_dir(&folder).env("TMPDIR", &folder);
        command
            .arg("replay")
            .arg(&recording.trace)
            .args(["--device", "npu"]);
        Ran::of(&mut command)
            .exits(1)
            .says("graph_0->Run();")
            .says(words);
        assert_eq!(names_in(&folder), [""; 0]);
    }
}

#[test]
#[ignore = "needs the TIM-VX SDK"]
fn a_hang_is_a_finding() {
    let recording = Recording::sample(1);
    let folder = recording.beside("empty");
    fs::create_dir(&folder).unwrap();
    let (hang, worker) = (
        compile("hang", &["-shared", "-fPIC"]),
        Part::Worker.locate().unwrap(),
    );
    let mut command = cli::vxtrace();
    command.env(
        "VXTRACE_WORKER",
        format!("env LD_PRELOAD={hang:?} {worker:?}"),
    );
    command.env("VXTRACE_TIMEOUT", "1.5").env("TMPDIR", &folder);
    command
        .arg("replay")
        .arg(&recording.trace)
        .args(["--device", "npu"]);
    let ran = Ran::of(&mut command).exits(1).says("graph_0->Run();");
    ran.says("hung in Compile: no answer in 1.5s")
        .says("waiting for the chip");
    assert_eq!(names_in(&folder), [""; 0]);
}
