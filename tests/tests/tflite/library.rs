//! Loading and running models from Rust.

use vx_backend::DataType::{Float32, Int8, Int32};
use vx_backend::{Context, Quantization};
use vx_tflite::{Error, Model};
use vxtrace_tests::Array;
use vxtrace_tests::tflite::Field::{Byte, Int};
use vxtrace_tests::tflite::{Code, File, Operator, Subgraph, Tensor};

use crate::operators::control::{ADD, WHILE, doubling};
use crate::operators::{Case, cases};
use crate::sketch::Feed;

const CONCATENATION: Code = (2, 10);
pub const CONV_2D: Code = (3, 1);
pub const PAD: Code = (34, 22);
pub const UNIQUE: Code = (103, 80);

/// Weights from 2 channels to 2, of one row and two columns. Indices are innermost first.
fn weights() -> Array {
    Array::from_fn(&[2, 2, 1, 2], |at| {
        (1 + at[0] + 2 * at[1]) as f64 - 3.0 * at[3] as f64
    })
}

/// An image `[1, 3, 5, 2]` is convolved, padded on the right, added to its channel's number,
/// convolved again, and joined with itself along the channels.
pub fn convolutions() -> Subgraph {
    let (mut graph, float) = (Subgraph::default(), || Tensor::new(Float32, &[]));
    let image = graph.input(Tensor::new(Float32, &[1, 3, 5, 2]));
    let (weights, valid) = (
        graph.add(Tensor::constant(&weights())),
        [Byte(1), Int(1), Int(1)],
    );
    let margins = graph.add(Tensor::integers(&[4, 2], &[0, 0, 0, 0, 0, 1, 0, 0]));
    let numbers = graph.add(Tensor::constant(&Array::from_fn(&[2], |at| at[0] as f64)));
    let x = graph.apply(CONV_2D, &[image, weights], float(), &valid);
    let x = graph.apply(PAD, &[x, margins], float(), &[]);
    let x = graph.apply(ADD, &[x, numbers], float(), &[]);
    let x = graph.apply(CONV_2D, &[x, weights], float(), &valid);
    graph.outputs = vec![graph.apply(CONCATENATION, &[x, x], float(), &[Int(3)])];
    graph
}

/// An input of [`convolutions`], and its output by the definitions.
pub fn example() -> [Vec<f32>; 2] {
    let convolve = |x: &Array| {
        Array::from_fn(&[2, 4, 3], |at| {
            let term = |tap: Vec<usize>| {
                x.at(&[tap[0], at[1] + tap[1], at[2]]) * weights().at(&[tap[0], tap[1], 0, at[0]])
            };
            Array::indices(&[2, 2]).map(term).sum()
        })
    };
    let input = Array::from_fn(&[2, 5, 3], |at| {
        ((at[0] + 3 * at[1] + 7 * at[2]) % 11) as f64
    });
    let first = convolve(&input);
    let sum = Array::from_fn(&[2, 5, 3], |at| {
        at[0] as f64 + if at[1] < 4 { first.at(at) } else { 0.0 }
    });
    let second = convolve(&sum);
    let output = Array::from_fn(&[4, 4, 3], |at| second.at(&[at[0] % 2, at[1], at[2]]));
    [input, output].map(|array| array.values.iter().map(|&value| value as f32).collect())
}

fn refusal(graph: &Subgraph) -> String {
    Model::from_bytes(&graph.to_bytes())
        .unwrap_err()
        .to_string()
}

#[test]
fn images_are_transposed_only_on_the_way_in_and_out() {
    let (model, [input, output]) = (
        Model::from_bytes(&convolutions().to_bytes()).unwrap(),
        example(),
    );
    assert_eq!(model.outputs()[0].to_string(), "float32[1, 3, 4, 4]");
    let mut network = model.build(&Context::on("cpu").unwrap()).unwrap();
    network.set_input(0, &input).unwrap();
    network.run().unwrap();
    assert_eq!(network.output::<f32>(0).unwrap(), output);
    let graph = network.graph().model();
    let kinds = Vec::from_iter(graph.operations.iter().map(|node| node.op.kind()));
    assert_eq!(
        kinds,
        [
            "Transpose",
            "Conv2d",
            "Pad",
            "Add",
            "Conv2d",
            "Concat",
            "Transpose"
        ]
    );
}

#[test]
fn data_that_does_not_fit_is_told_what_was_expected() {
    let model = Model::from_bytes(&convolutions().to_bytes()).unwrap();
    let network = model.build(&Context::on("cpu").unwrap()).unwrap();
    let errors = [
        network.set_input(0, &[0f32; 29]).err(),
        network.set_input(0, &[0i32; 30]).err(),
        network.set_input_bytes(1, &[]).err(),
        network.output::<u8>(0).err(),
    ];
    assert_eq!(
        errors.map(|error| error.unwrap().to_string()),
        [
            "input 0 is float32[1, 3, 5, 2], and the data is 29 values of float32",
            "input 0 is float32[1, 3, 5, 2], and the data is 30 values of int32",
            "there is no input 1: the model has 1",
            "output 0 is float32[1, 3, 4, 4], and uint8 was asked for",
        ]
    );
}

#[test]
fn state_goes_on_between_runs_until_it_is_reset() {
    let keeps_state = |case: &Case| ["LSTM", "RNN", "READ_VARIABLE"].contains(&case.kind());
    for case in cases(1)
        .into_iter()
        .filter(keeps_state)
        .filter(|case| case.seed == 0)
    {
        let sketch = case.sketch(Feed::Plain);
        let model = Model::from_bytes(&sketch.file.tree().to_bytes()).unwrap();
        let mut network = model.build(&Context::on("cpu").unwrap()).unwrap();
        network.set_input_bytes(0, &sketch.inputs[0]).unwrap();
        let [first, second, third] = [false, false, true].map(|resets| {
            if resets {
                network.reset_state();
            }
            network.run().unwrap();
            network.output_bytes(0).unwrap()
        });
        assert!(first != second && first == third, "{case}");
    }
}

#[test]
fn all_that_is_unsupported_is_named_at_once() {
    let (mut main, float) = (Subgraph::default(), || Tensor::new(Float32, &[2]));
    let (x, margins) = (main.input(float()), main.input(Tensor::new(Int32, &[1, 2])));
    let count = main.input(Tensor::new(Int32, &[]));
    let x = main.apply(UNIQUE, &[x], float(), &[]);
    let x = main.apply(ADD, &[x, x], float(), &[]);
    let x = main.apply(PAD, &[x, margins], float(), &[]);
    let x = main.apply(UNIQUE, &[x], float(), &[]);
    main.outputs = vec![main.add(Tensor::new(Int32, &[])), main.add(float())];
    main.operator(WHILE, &[count, x], &main.outputs.clone(), &[Int(1), Int(2)]);
    let custom = Some(("Detect\x1b".into(), Vec::new()));
    main.operators.push(Operator {
        code: (32, 0),
        custom,
        ..Operator::default()
    });
    let others = doubling(&[2], 3, 1);
    let error = Model::from_bytes(&File { main, others }.tree().to_bytes()).unwrap_err();
    assert!(matches!(&error, Error::Unsupported(entries) if entries.len() == 4));
    assert_eq!(
        error.to_string(),
        r#"the model uses what is not supported:
  UNIQUE (operators 0, 3): there is no translation to TIM-VX
  PAD (operator 2): its paddings must be constant, and not depend on the inputs
  WHILE (operator 4): its condition must be constant, and not depend on the inputs
  CUSTOM "Detect\u{1b}" (operator 5): there is no translation to TIM-VX"#
    );
}

#[test]
fn a_model_that_contradicts_itself_is_told_where() {
    type Damage = fn(&mut Subgraph);
    let rows: [(Damage, &str); 7] = [
        (
            |graph| graph.tensors[1].data.truncate(9),
            "operator 0 CONV_2D: tensor 1 \"t1\": float32[2, 1, 2, 2] needs 32 bytes, and its buffer has 9",
        ),
        (
            |graph| graph.operators[2].inputs[0] = 77,
            "operator 2: there is no tensor 77: the model has 9",
        ),
        (
            |graph| graph.operators[2].inputs[0] = 8,
            "tensor 8 \"t8\": it has no data, and no earlier operator writes it",
        ),
        (
            |graph| graph.operators[1].outputs[0] = 3,
            "operator 1 PAD: it writes tensor 3, which already has a value",
        ),
        (
            |graph| graph.operators[3].options[1] = Int(0),
            "operator 3 CONV_2D: its stride is 0, and must be positive",
        ),
        (
            |graph| graph.operators[4].options[0] = Int(4),
            "float32[1, 3, 4, 2] has no axis 4",
        ),
        (
            |graph| graph.tensors[0].shape[0] = -1,
            "input 0: its shape [-1, 3, 5, 2] has a negative size",
        ),
    ];
    for (damage, words) in rows {
        let mut graph = convolutions();
        damage(&mut graph);
        assert!(refusal(&graph).contains(words), "{}", refusal(&graph));
    }
}

#[test]
fn int8_weights_of_a_float_model_lose_nothing() {
    let mut graph = convolutions();
    let scales = Quantization::per_channel(3, vec![0.5, 0.25]);
    graph.tensors[1] = Tensor::constant(&weights().stored_as(Int8, scales));
    let (model, [input, output]) = (Model::from_bytes(&graph.to_bytes()).unwrap(), example());
    let mut network = model.build(&Context::on("cpu").unwrap()).unwrap();
    network.set_input(0, &input).unwrap();
    network.run().unwrap();
    assert_eq!(network.output_f32(0).unwrap(), output);
}
