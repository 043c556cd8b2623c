//! Variables, loops and branches.

use vx_backend::DataType::{Bool8, Float32, Int32};
use vxtrace_tests::tflite::Field::{Bytes, Int, Text};
use vxtrace_tests::tflite::{Code, Subgraph, Tensor};

use crate::sketch::{Sketch, plain, whole};

pub const ADD: Code = (0, 11);
pub const WHILE: Code = (119, 93);
const MUL: Code = (18, 21);
const LESS: Code = (58, 41);
const CALL_ONCE: Code = (129, 103);
const VAR_HANDLE: Code = (142, 111);
const READ_VARIABLE: Code = (143, 112);
const ASSIGN_VARIABLE: Code = (144, 113);

/// A running sum, as streaming models keep their state.
pub fn variable(s: &mut Sketch) {
    let handle = |graph: &mut Subgraph| {
        let resource = Tensor {
            type_code: 13,
            ..Tensor::default()
        };
        graph.apply(
            VAR_HANDLE,
            &[],
            resource,
            &[Text(String::new()), Text("sum".into())],
        )
    };
    let (shape, mut initializer) = (s.shape(1..=4), Subgraph::default());
    let inputs = [
        handle(&mut initializer),
        initializer.add(Tensor::constant(&s.values(&shape))),
    ];
    initializer.operator(ASSIGN_VARIABLE, &inputs, &[], &[]);
    s.file.others.push(initializer);
    s.file.main.operator(CALL_ONCE, &[], &[], &[Int(1)]);
    let (variable, (values, input)) = (handle(&mut s.file.main), s.operand(&shape));
    let before = s
        .file
        .main
        .apply(READ_VARIABLE, &[variable], Tensor::like(&values), &[]);
    let after = s.output(&values);
    s.file.main.operator(ADD, &[before, input], &[after], &[]);
    s.file
        .main
        .operator(ASSIGN_VARIABLE, &[variable, after], &[], &[]);
}

/// The condition and the body of `while i < limit { (i, x) = (i + step, x + x) }`.
pub fn doubling(shape: &[usize], limit: i32, step: i32) -> Vec<Subgraph> {
    let (counter, value) = (Tensor::new(Int32, &[]), Tensor::new(Float32, shape));
    let mut condition = Subgraph::default();
    let [i, x] = [
        condition.input(counter.clone()),
        condition.input(value.clone()),
    ];
    let mut body = condition.clone();
    let limit = condition.add(Tensor::integers(&[], &[limit]));
    condition.outputs = vec![condition.apply(LESS, &[i, limit], Tensor::new(Bool8, &[]), &[])];
    let step = body.add(Tensor::integers(&[], &[step]));
    body.outputs = vec![
        body.apply(ADD, &[i, step], counter, &[]),
        body.apply(ADD, &[x, x], value, &[]),
    ];
    vec![condition, body]
}

pub fn repetition(s: &mut Sketch) {
    let shape = s.shape(1..=4);
    s.file.others = doubling(&shape, s.rng.i32(0..6), s.rng.i32(1..3));
    let inputs = [s.scalar(0), s.operand(&shape).1];
    s.finish(&inputs, &[&whole(), &plain(Float32)], &[Int(1), Int(2)]);
}

/// A subgraph that applies an operator to its input and itself.
fn with_itself(code: Code, shape: &[usize]) -> Subgraph {
    let (mut graph, value) = (Subgraph::default(), Tensor::new(Float32, shape));
    let input = graph.input(value.clone());
    graph.outputs = vec![graph.apply(code, &[input, input], value, &[])];
    graph
}

pub fn branch(s: &mut Sketch) {
    let (shape, condition) = (s.shape(1..=4), s.values_of(Bool8, &[], 0.0..=1.0));
    s.file.others = vec![with_itself(ADD, &shape), with_itself(MUL, &shape)];
    let inputs = [s.constant(&condition), s.operand(&shape).1];
    s.finish(&inputs, &[&plain(Float32)], &[Int(1), Int(2)]);
}

pub fn composite(s: &mut Sketch) {
    let shape = s.shape(1..=4);
    s.file.others = vec![with_itself(MUL, &shape)];
    let options = [
        Text("test.square".into()),
        Int(1),
        Bytes(vec![0, 0, 1, 0, 0, 0x24, 1]),
    ];
    let input = s.operand(&shape).1;
    s.finish(&[input], &[&plain(Float32)], &options);
}
