//! Graphs of one operation.

use vx_backend::TensorAttribute::{self, Input, Output};
use vx_backend::{Context, DataType, Graph, Op, Result, Tensor, TensorSpec};

/// A float tensor of two elements.
pub fn pair(graph: &Graph, role: TensorAttribute) -> Result<Tensor> {
    graph.create_tensor(&TensorSpec::new(DataType::Float32, [2], role))
}

/// Builds a graph of one operation, and returns its input and output.
pub fn unary(context: &Context, op: impl Into<Op>) -> Result<[Tensor; 2]> {
    let graph = context.create_graph();
    let (input, output) = (pair(&graph, Input)?, pair(&graph, Output)?);
    graph.create_operation(op).bind(&[&input], &[&output])?;
    Ok([input, output])
}

pub fn infer([input, output]: &[Tensor; 2], values: &[f32]) -> Result<Vec<f32>> {
    input.copy_data_to_tensor(values)?;
    input.graph().run()?;
    output.to_vec()
}
