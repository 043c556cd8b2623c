//! Models on the vendor's simulator.

use vx_backend::Context;
use vx_backend::DataType::{Float32, Int32, Int64};
use vx_tflite::{Model, Network};
use vxtrace_tests::tflite::Field::{Byte, Int};
use vxtrace_tests::tflite::{Code, Subgraph, Tensor};

use crate::library::{convolutions, example};
use crate::operators::control::ADD;

const GATHER: Code = (36, 23);
const ARG_MAX: Code = (56, 40);
const SHAPE: Code = (77, 55);
const PACK: Code = (83, 59);

fn on_npu(graph: &Subgraph) -> Network {
    let model = Model::from_bytes(&graph.to_bytes()).unwrap();
    model.build(&Context::on("npu").unwrap()).unwrap()
}

#[test]
#[ignore = "needs the TIM-VX SDK"]
fn images_keep_their_layout() {
    let (mut network, [input, output]) = (on_npu(&convolutions()), example());
    network.set_input(0, &input).unwrap();
    network.run().unwrap();
    assert_eq!(network.output::<f32>(0).unwrap(), output);
}

#[test]
#[ignore = "needs the TIM-VX SDK"]
fn int64_and_constant_outputs_get_past_the_driver() {
    let mut graph = Subgraph::default();
    let inputs = [
        graph.input(Tensor::new(Float32, &[2, 3])),
        graph.input(Tensor::new(Int64, &[3])),
    ];
    let rows = graph.apply(GATHER, &inputs, Tensor::new(Float32, &[]), &[]);
    let axis = graph.add(Tensor::integers(&[], &[1]));
    graph.outputs = vec![
        graph.apply(ARG_MAX, &[rows, axis], Tensor::new(Int64, &[]), &[Byte(4)]),
        graph.apply(SHAPE, &inputs[..1], Tensor::new(Int32, &[]), &[Byte(2)]),
    ];
    let mut network = on_npu(&graph);
    let error = network.set_input(1, &[0, 0, 1i64 << 31]).unwrap_err();
    assert_eq!(
        error.to_string(),
        "the device has no int64, and 2147483648 is outside int32"
    );
    network
        .set_input(0, &[0f32, 1.0, 2.0, 3.0, 5.0, 4.0])
        .unwrap();
    network.set_input(1, &[1i64, 0, 1]).unwrap();
    network.run().unwrap();
    assert_eq!(network.output::<i64>(0).unwrap(), [1, 2, 1]);
    assert_eq!(network.output::<i32>(1).unwrap(), [2, 3]);
}

/// As streaming models gather the states of their LSTMs.
#[test]
#[ignore = "needs the TIM-VX SDK"]
fn packs_of_packs_get_past_the_driver() {
    let (mut graph, float) = (Subgraph::default(), || Tensor::new(Float32, &[1, 2]));
    let x = graph.input(float());
    let a = graph.apply(ADD, &[x, x], float(), &[]);
    let b = graph.apply(ADD, &[a, x], float(), &[]);
    let pairs = [[a, b], [b, x]].map(|pair| graph.apply(PACK, &pair, float(), &[Int(2), Int(1)]));
    graph.outputs = vec![graph.apply(PACK, &pairs, float(), &[Int(2), Int(3)])];
    let mut network = on_npu(&graph);
    network.set_input(0, &[1f32, 10.0]).unwrap();
    network.run().unwrap();
    assert_eq!(
        network.output::<f32>(0).unwrap(),
        [2.0, 3.0, 20.0, 30.0, 3.0, 1.0, 30.0, 10.0]
    );
}
