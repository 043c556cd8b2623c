//! Where `cpu` promises the simulator's very bits: quantized layers, and rounding policies.

use vx_backend::DataType::{Float16, Int8, Int16, Int32, Uint8};
use vx_backend::OverflowPolicy::{Saturate, Wrap};
use vx_backend::RoundingPolicy::{Rtne, ToZero};
use vx_backend::{
    Context, DataType, Op, OverflowPolicy, PadType, Quantization, RoundType, RoundingPolicy, ops,
};
use vxtrace_tests::{Array, Problem, Rng};

/// A layer of random full-range integers, whose results fill the output's range.
fn layer(
    rng: &mut Rng,
    op: Op,
    shapes: [&[usize]; 3],
    channel_axis: usize,
    types: (DataType, bool),
) -> Problem {
    let (data_type, is_per_channel) = types;
    let input = Array::random(rng, shapes[0], data_type, -2.0..=3.1);
    let mut weights = Array::random(rng, shapes[1], data_type, -1.1..=1.0);
    let (channels, input_scale) = (shapes[1][channel_axis], input.quantization.scale(0));
    let mut products = Quantization::asymmetric(input_scale * weights.quantization.scale(0), 0);
    if is_per_channel {
        let scales: Vec<_> = (0..channels).map(|_| 0.009 + rng.f32() / 200.0).collect();
        products =
            Quantization::per_channel(0, scales.iter().map(|scale| input_scale * scale).collect());
        weights = weights.stored_as(Int8, Quantization::per_channel(channel_axis as i32, scales));
    }
    let bias = Array::from_fn(&[channels], |_| 4.0 * rng.f64() - 2.0).stored_as(Int32, products);
    let reach = 2.5 * ((weights.values.len() / channels) as f64).sqrt();
    let output = Array::random(rng, shapes[2], data_type, -reach..=reach);
    Problem::new(op)
        .input(input)
        .constant(weights)
        .constant(bias)
        .output(output)
}

#[test]
#[ignore = "needs the TIM-VX SDK"]
fn quantized_layers_equal_the_simulator_bit_for_bit() {
    let [cpu, npu] = ["cpu", "npu"].map(|device| Context::on(device).unwrap());
    assert_eq!(npu.identity().chip, "VIP9000NANOS_PID0XC5");
    let conv = |stride, multiplier| {
        let (padding, stride) = (PadType::Same, [stride; 2]);
        Op::from(ops::Conv2d {
            padding,
            stride,
            multiplier,
            ..Default::default()
        })
    };
    let dense = ops::FullyConnected {
        axis: 0,
        weights: 96,
    };
    let layers: [(Op, [&[usize]; 3], usize); 6] = [
        (
            conv(1, 0),
            [&[20, 20, 8, 1], &[3, 3, 8, 16], &[20, 20, 16, 1]],
            3,
        ),
        (
            conv(2, 0),
            [&[31, 32, 3, 1], &[3, 3, 3, 16], &[16, 16, 16, 1]],
            3,
        ),
        (
            conv(1, 0),
            [&[14, 14, 32, 2], &[1, 1, 32, 24], &[14, 14, 24, 2]],
            3,
        ),
        (
            conv(1, 1),
            [&[20, 20, 16, 1], &[3, 3, 16, 1], &[20, 20, 16, 1]],
            2,
        ),
        (
            conv(2, 2),
            [&[32, 32, 8, 1], &[3, 3, 16, 1], &[16, 16, 16, 1]],
            2,
        ),
        (dense.into(), [&[64, 32], &[64, 96], &[96, 32]], 1),
    ];
    let (rng, mut misses) = (&mut Rng::with_seed(1), Vec::new());
    for (op, shapes, channel_axis) in layers {
        for types in [(Uint8, false), (Int8, false), (Uint8, true), (Int8, true)] {
            let problem = layer(rng, op.clone(), shapes, channel_axis, types);
            let [ours, theirs] =
                [&cpu, &npu].map(|device| problem.solve(device).unwrap().remove(0));
            let distinct: std::collections::BTreeSet<_> = ours.iter().collect();
            assert!(distinct.len() > 200, "{}", problem.summary());
            let count = ours.iter().zip(&theirs).filter(|(a, b)| a != b).count();
            if count > 0 {
                misses.push(format!("{count} differ: {}", problem.summary()));
            }
        }
    }
    assert!(misses.is_empty(), "{}", misses.join("\n"));
}

/// An operation, its type and policy, and the stored results for [`FACTORS`] and 8.
type PolicyRow = (Op, DataType, OverflowPolicy, RoundingPolicy, [f64; 4]);

const FACTORS: [f64; 4] = [0.46875, -0.46875, 3.96875, -3.96875];

fn policy_rows() -> Vec<PolicyRow> {
    let multiply = |scale| Op::from(ops::Multiply { scale });
    let divide = |scale| Op::from(ops::Div { scale });
    vec![
        (
            multiply(1.0),
            Uint8,
            Saturate,
            Rtne,
            [104.0, 96.0, 132.0, 68.0],
        ),
        (
            multiply(1.0),
            Uint8,
            Saturate,
            ToZero,
            [103.0, 96.0, 131.0, 68.0],
        ),
        (
            multiply(1.0),
            Int8,
            Saturate,
            ToZero,
            [8.0, 1.0, 36.0, -27.0],
        ),
        (
            multiply(1.0),
            Int16,
            Saturate,
            ToZero,
            [3.0, -3.0, 31.0, -31.0],
        ),
        (
            multiply(1.0007),
            Float16,
            Saturate,
            ToZero,
            [3.751953125, -3.751953125, 31.765625, -31.765625],
        ),
        (
            multiply(8.0),
            Uint8,
            Saturate,
            Rtne,
            [130.0, 70.0, 255.0, 0.0],
        ),
        (multiply(8.0), Uint8, Wrap, Rtne, [130.0, 70.0, 98.0, 102.0]),
        (multiply(8.0), Int8, Wrap, Rtne, [35.0, -25.0, 3.0, 7.0]),
        (divide(512.0), Uint8, Wrap, Rtne, [130.0, 70.0, 98.0, 102.0]),
        (
            divide(64.0),
            Uint8,
            Saturate,
            ToZero,
            [104.0, 96.0, 132.0, 68.0],
        ),
        (
            ops::Add.into(),
            Uint8,
            Wrap,
            ToZero,
            [108.0, 108.0, 112.0, 104.0],
        ),
    ]
}

fn check_policies(device: &str) {
    let context = Context::on(device).unwrap();
    for (op, data_type, overflow, rounding, expected) in policy_rows() {
        let stored = |values: [f64; 4], fraction_bits: i8| {
            let scale = 0.5f32.powi(fraction_bits.into());
            let quantization = match data_type {
                Uint8 => {
                    Quantization::asymmetric(scale, if fraction_bits == 5 { 128 } else { 100 })
                }
                Int8 => Quantization::asymmetric(scale, if fraction_bits == 5 { 0 } else { 5 }),
                Int16 => Quantization::dynamic_fixed_point(fraction_bits),
                _ => Quantization::default(),
            };
            Array::from_fn(&[4], |at| values[at[0]]).stored_as(data_type, quantization)
        };
        let output = stored([0.0; 4], 0);
        let problem = Problem::new(op)
            .input(stored(FACTORS, 5))
            .input(stored([8.0; 4], 0))
            .output(output.clone());
        let built = problem.build(&context).unwrap();
        built.graph.operations()[0].set_rounding_policy(overflow, rounding, RoundType::Floor, 0);
        built.graph.run().unwrap();
        let numbers = output.stored_as(data_type, Quantization::default());
        let found = numbers.decode(&built.outputs[0].to_bytes().unwrap());
        assert_eq!(
            found,
            expected,
            "{overflow:?} {rounding:?} {}",
            problem.summary()
        );
    }
}

#[test]
fn policies_count_where_they_do_in_the_driver() {
    check_policies("cpu");
}

#[test]
#[ignore = "needs the TIM-VX SDK"]
fn the_simulator_honours_the_same_policies() {
    check_policies("npu");
}
