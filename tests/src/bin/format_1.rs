use vx_backend::{TensorAttribute::*, *};
use vxtrace_tests::{sample::Sample, small_graphs::Accumulator};
fn main() -> Result<()> {
    let context = Context::on("cpu")?;
    let made = Accumulator::new(&context)?;
    made.total.set_label("total");
    made.run(5)?;
    made.run(-300)?;
    assert!(made.input.copy_bytes_to_tensor(&[1]).is_err());
    Sample::new(&context)?.run(1)?;
    let graph = context.create_graph_with(&CompileOption { relax_mode: true });
    let scales: Vec<f32> = (1..=33).map(|n| n as f32 / 8.0).collect();
    let q = Quantization::per_channel(0, scales, vec![0; 33]);
    graph.create_tensor_from(&TensorSpec::new(DataType::Int8, [33], Constant).quantized(q), &[3i8; 33])?;
    let input = graph.create_tensor_from(&TensorSpec::new(DataType::Float32, [2], Input), &[-1.5f32, 2.0])?;
    let output = graph.create_tensor(&TensorSpec::new(DataType::Float32, [2], Output))?;
    graph.create_operation(ops::Relu).bind(&[&input], &[&output])?;
    graph.outputs_tensor();
    output.shape();
    graph.run()?;
    output.to_bytes().map(drop)
}
