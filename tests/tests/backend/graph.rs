//! The calls of a graph that do not move data, and graphs that are compiled to binaries.

use vx_backend::TensorAttribute::{Constant, Input, Output, Transient, Variable};
use vx_backend::{
    Bytes, Context, DataType, ErrorKind, Graph, Quantization, Result, Tensor, TensorAttribute,
    TensorSpec, ops,
};
use vxtrace_tests::sample::Recording;

fn cpu() -> Context {
    Context::on("cpu").unwrap()
}

fn tensor(graph: &Graph, attribute: TensorAttribute) -> Tensor {
    let spec = TensorSpec::new(DataType::Float32, [2], attribute);
    graph.create_tensor_from(&spec, &[1.0f32, -2.0]).unwrap()
}

/// `input - (-constant)`, with its operations in the reverse of the order in which they run.
fn sum(context: &Context) -> (Graph, [Tensor; 4]) {
    let graph = context.create_graph();
    let tensors = [Input, Constant, Transient, Output].map(|role| tensor(&graph, role));
    let [input, constant, negated, output] = &tensors;
    graph
        .create_operation(ops::Sub)
        .bind(&[input, negated], &[output])
        .unwrap();
    graph
        .create_operation(ops::Neg)
        .bind(&[constant], &[negated])
        .unwrap();
    (graph, tensors)
}

fn run_binary(context: &Context, binary: Bytes, data_type: DataType) -> Result<Vec<f32>> {
    let graph = context.create_graph();
    let spec = TensorSpec::new(data_type, [2], Input);
    let input = graph.create_tensor_from_bytes(&spec, Some(&spec.quantize(&[10.0, 20.0])?))?;
    let output = tensor(&graph, Output);
    let op = ops::NBG {
        binary,
        input_count: 1,
        output_count: 1,
    };
    graph.create_operation(op).bind(&[&input], &[&output])?;
    graph.run()?;
    output.to_vec()
}

#[test]
fn the_maps_follow_bindings_and_updates_and_change_no_result() {
    let (graph, [input, constant, negated, output]) = sum(&cpu());
    let [sub, neg] = graph.operations().try_into().unwrap();
    assert_eq!(
        (graph.inputs_tensor(), graph.outputs_tensor()),
        (vec![input.clone()], vec![output.clone()])
    );
    assert_eq!(graph.consumers_of(&negated), std::slice::from_ref(&sub));
    assert_eq!(graph.producer_of(&negated).as_ref(), Some(&neg));
    assert_eq!(
        (graph.producer_of(&input), graph.consumers_of(&output)),
        (None, vec![])
    );
    assert_eq!(graph.constant_inputs(), [constant]);

    graph.update_tensor_consumers_map(&input, &neg).unwrap();
    assert_eq!(graph.consumers_of(&input), [sub.clone(), neg.clone()]);
    graph
        .renew_tensor_consumers_map(&input, &output, &neg)
        .unwrap();
    assert_eq!(
        (graph.consumers_of(&input), graph.consumers_of(&output)),
        (vec![], vec![neg])
    );
    graph.update_tensor_producer_map(&negated, &sub).unwrap();
    assert_eq!(graph.producer_of(&negated).as_ref(), Some(&sub));
    graph.run().unwrap();
    assert_eq!(output.to_vec::<f32>().unwrap(), [2.0, -4.0]);

    let (other, _) = sum(&cpu());
    assert!(other.update_tensor_producer_map(&negated, &sub).is_err());
    assert_eq!(other.producer_of(&negated), None);
}

#[test]
fn a_graph_prints_its_tensors_and_operations() {
    let expected = "\
tensor_0: input float32[2]
tensor_1: constant float32[2]
tensor_2: transient float32[2]
tensor_3: output float32[2]
Sub_0: Sub() of tensor_0, tensor_2 -> tensor_3
Neg_0: Neg() of tensor_1 -> tensor_2
";
    assert_eq!(sum(&cpu()).0.print_graph(), expected);
}

#[test]
fn real_values_are_converted_and_saved_but_the_path_is_not_recorded() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("private-name.txt");
    let spec =
        TensorSpec::new(DataType::Uint4, [3], Input).quantized(Quantization::asymmetric(0.5, 2));
    let bytes = spec.quantize(&[-1.0, 0.6, 99.0]).unwrap();
    assert_eq!(bytes, [0x30, 0x0f]);
    let (recording, ()) = Recording::returning(|context| {
        let tensor = context
            .create_graph()
            .create_tensor_from(&spec, &bytes)
            .unwrap();
        tensor.save_tensor_to_text_by_fp32(&path).unwrap();
    });
    assert_eq!(std::fs::read_to_string(&path).unwrap(), "-1\n0.5\n6.5\n");
    assert!(!recording.text().contains("private-name"));
    assert_eq!(recording.play_both().unwrap(), [bytes]);
}

#[test]
fn constants_are_fixed_by_compiling_and_later_operations_never_run() {
    let (graph, [input, constant, _, output]) = sum(&cpu());
    constant.copy_data_to_tensor(&[5.0f32, 5.0]).unwrap();
    graph.compile().unwrap();
    constant.copy_data_to_tensor(&[7.0f32, 7.0]).unwrap();
    let late = tensor(&graph, Output);
    graph
        .create_operation(ops::Neg)
        .bind(&[&input], &[&late])
        .unwrap();
    graph.run().unwrap();
    assert_eq!(output.to_vec::<f32>().unwrap(), [6.0, 3.0]);
    assert_eq!(late.to_vec::<f32>().unwrap(), [1.0, -2.0]);
}

#[test]
fn a_variable_carries_a_recurrent_state_from_run_to_run() {
    let recording = Recording::of(|context| {
        let graph = context.create_graph();
        let [input, weights, recurrent_weights, state, output] = [
            (Input, 1.0),
            (Constant, 0.5),
            (Constant, -2.0),
            (Variable, 0.0),
            (Output, 0.0f32),
        ]
        .map(|(role, value)| {
            let spec = TensorSpec::new(DataType::Float32, [1, 1], role);
            graph.create_tensor_from(&spec, &[value]).unwrap()
        });
        let no_bias = graph.create_tensor_placeholder();
        graph.create_operation(ops::RNNCell::default()).bind(
            &[&input, &weights, &no_bias, &state, &recurrent_weights],
            &[&output, &state],
        )?;
        (0..3).try_for_each(|_| graph.run().and_then(|()| output.to_bytes().map(drop)))
    });
    let (reads, mut state) = (recording.play_both().unwrap(), 0.0f32);
    assert_eq!(reads.len(), 3);
    for read in reads {
        state = (0.5 - 2.0 * state).tanh();
        assert!((bytemuck::pod_read_unaligned::<f32>(&read) - state).abs() < 1e-6);
    }
}

#[test]
fn a_trace_runs_the_binary_that_it_builds() {
    let (recording, result) = Recording::returning(|context| {
        let binary = sum(context).0.compile_to_binary().unwrap();
        run_binary(context, binary, DataType::Float32).unwrap()
    });
    assert_eq!(result, [11.0, 18.0]);
    let text = recording.text();
    assert!(text.contains("NBG>(nbg_0.data(), 1, 1)"), "{text}");
    assert_eq!(
        recording.play_both().unwrap(),
        [bytemuck::cast_slice::<f32, u8>(&result)]
    );
}

#[test]
fn a_binary_from_outside_is_stored_whole() {
    let binary = sum(&cpu()).0.compile_to_binary().unwrap();
    let (recording, _) =
        Recording::returning(|context| run_binary(context, binary, DataType::Float32));
    assert_eq!(
        recording.play_both().unwrap(),
        [bytemuck::cast_slice::<f32, u8>(&[11.0f32, 18.0])]
    );

    let vendor = Bytes::from_static(b"VPMN and so on");
    let (recording, _) =
        Recording::returning(|context| run_binary(context, vendor, DataType::Float32));
    let error = recording.play_both().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsupported);
    let message = error.to_string();
    assert!(
        message.starts_with("NBG_0") && message.contains("compiled for an NPU"),
        "{message}"
    );
}

#[test]
fn a_binary_that_does_not_fit_is_refused() {
    assert!(cpu().create_graph().compile_to_binary().is_err());
    let binary = sum(&cpu()).0.compile_to_binary().unwrap();
    let error = run_binary(&cpu(), binary.clone(), DataType::Int32).unwrap_err();
    assert!(error.to_string().contains("input 0 is int32"), "{error}");
    for length in 0..binary.len() {
        assert!(run_binary(&cpu(), binary.slice(..length), DataType::Float32).is_err());
    }
    for place in 0..binary.len() {
        let mut damaged = binary.to_vec();
        damaged[place] ^= 0x41;
        _ = run_binary(&cpu(), damaged.into(), DataType::Float32);
    }

    let graph = cpu().create_graph();
    let [input, total, output] = [Input, Variable, Output].map(|role| tensor(&graph, role));
    graph
        .create_operation(ops::Add)
        .bind(&[&input, &total], &[&total])
        .unwrap();
    graph
        .create_operation(ops::Neg)
        .bind(&[&total], &[&output])
        .unwrap();
    let error = run_binary(
        &cpu(),
        graph.compile_to_binary().unwrap(),
        DataType::Float32,
    )
    .unwrap_err();
    assert!(
        error.to_string().contains("keeps state between runs"),
        "{error}"
    );
}

#[test]
#[ignore = "needs the TIM-VX SDK"]
fn the_simulator_runs_the_binary_that_it_builds() {
    let npu = Context::on("npu").unwrap();
    let binary = sum(&npu).0.compile_to_binary().unwrap();
    assert!(binary.starts_with(b"VPMN"));
    assert_eq!(
        run_binary(&npu, binary, DataType::Float32).unwrap(),
        [11.0, 18.0]
    );
}
