//! The calls that set a graph up or ask about it, through a trace and through exported C++.

use vx_backend::DataType::{Int32, Uint8};
use vx_backend::TensorAttribute::{Constant, Input, Output, Transient};
use vx_backend::{
    CompileOption, Context, OverflowPolicy, Quantization, Result, RoundType, RoundingPolicy,
    TensorSpec, ops,
};
use vxtrace::Program;
use vxtrace_tests::cli::{Ran, command, run};
use vxtrace_tests::sample::Recording;

/// Squares the second row of a table, with wrapping, in a clone of an operation.
fn application(context: &Context) -> Result<()> {
    let relaxed = CompileOption { relax_mode: true };
    let draft = context.create_graph_with(&relaxed);
    draft.set_compile_option(&CompileOption::default());
    let original = draft.create_operation(ops::Multiply::default());
    assert!(!context.is_cl_only() && !context.has_sp());

    let graph = context.create_graph();
    graph.set_compile_option(&relaxed);
    let whole = Quantization::asymmetric(1.0, 0);
    let spec = |shape: &[u32], role| TensorSpec::new(Uint8, shape, role).quantized(whole.clone());
    let table = graph.create_tensor(&spec(&[2, 2], Input))?;
    let index = graph.create_tensor_from(&TensorSpec::new(Int32, [1], Constant), &[1])?;
    let row = graph.create_tensor(&spec(&[], Transient))?;
    let output = graph.create_tensor(&spec(&[2], Output))?;
    index.set_scalar(true);
    row.set_label("row");
    assert!(index.is_scalar() && index.is_const_tensor() && !index.is_placeholder());
    assert_eq!((table.shape(), table.data_type()), (vec![2, 2], Uint8));
    assert_eq!(table.quantization(), whole);

    let gather = graph.create_operation(ops::Gather {
        axis: 1,
        batch_dims: 0,
    });
    gather.bind(&[&table, &index], &[&row])?;
    let square = original.clone_to(&graph);
    square.bind_inputs(&[&row, &row])?;
    square.bind_output(&output)?;
    square.set_rounding_policy(
        OverflowPolicy::Wrap,
        RoundingPolicy::Rtne,
        RoundType::Floor,
        0,
    );
    square.set_label("square");
    graph.update_tensor_consumers_map(&row, &square)?;
    graph.renew_tensor_consumers_map(&row, &row, &square)?;
    graph.update_tensor_producer_map(&row, &gather)?;
    graph.print_graph();

    graph.compile()?;
    graph.inputs_tensor()[0].copy_data_to_tensor(&[1u8, 2, 3, 20])?;
    graph.run()?;
    graph.outputs_tensor()[0].to_bytes().map(drop)
}

/// 20 x 20 wraps around.
const SQUARES: [u8; 2] = [9, 144];

#[test]
fn they_replay_from_the_binary_and_from_the_text() {
    let recording = Recording::of(application);
    let settings = || {
        let program = Program::read(&vxtrace::open(&recording.trace).unwrap()).unwrap();
        let [draft, graph] = [0, 1].map(|number| &program.graphs[number].model);
        let modes = [draft, graph].map(|model| model.options.relax_mode);
        (modes, graph.tensors[1].scalar)
    };
    assert_eq!(settings(), ([false, true], true));
    assert_eq!(recording.play_both().unwrap(), [SQUARES]);
    assert_eq!(settings(), ([false, true], true));
}

#[test]
#[ignore = "needs the TIM-VX SDK"]
fn they_export_to_a_program_that_the_simulator_runs() {
    let recording = Recording::of(application);
    let folder = recording.beside("cpp");
    run(&[&"export", &recording.trace, &"-o", &folder]).exits(0);
    Ran::of(command("make").current_dir(&folder)).exits(0);
    let mut repro = command(folder.join("repro"));
    Ran::of(repro.current_dir(&folder).args(["--outputs", "."])).exits(0);
    assert_eq!(std::fs::read(folder.join("0.bin")).unwrap(), SQUARES);
}

#[test]
fn specs_and_options_can_be_built_by_their_setters() {
    let text = "auto ctx_0 = tim::vx::Context::Create();
        tim::vx::CompileOption options;
        options.setRelaxMode(true);
        auto graph_0 = ctx_0->CreateGraph(options);
        auto quant_0 = tim::vx::Quantization();
        quant_0.SetType(tim::vx::QuantType::SYMMETRIC_PER_CHANNEL).SetChannelDim(1);
        quant_0.SetScales({0.5f, 0.25f}).SetZeroPoints({0, 0});
        auto spec_0 = tim::vx::TensorSpec();
        spec_0.SetDataType(tim::vx::DataType::UINT8).SetShape({3, 2});
        spec_0.SetAttribute(tim::vx::TensorAttribute::INPUT).SetQuantization(quant_0);
        auto tensor_0 = graph_0->CreateTensor(spec_0);";
    let recording = Recording::written(text, &[]);
    let program = Program::read(&vxtrace::open(&recording.trace).unwrap()).unwrap();
    let model = &program.graphs[0].model;
    let quantization = Quantization::per_channel(1, vec![0.5, 0.25]);
    assert!(model.options.relax_mode);
    assert_eq!(
        model.tensors[0].spec,
        TensorSpec::new(Uint8, [3, 2], Input).quantized(quantization)
    );
}
