//! Operations that name a layout that their tensors have left, as after `LayoutInference`.

use vx_backend::DataLayout::{CWHN, IcWHOc};
use vx_backend::{Context, PoolType, Transform, ops};
use vxtrace_tests::sample::Recording;
use vxtrace_tests::{Array, Problem};

fn counting(shape: &[usize]) -> Array {
    let mut numbers = 1..;
    Array::from_fn(shape, |_| numbers.next().unwrap().into())
}

fn listed(shape: &[usize], values: &[f64]) -> Array {
    Array {
        values: values.to_vec(),
        ..counting(shape)
    }
}

#[test]
fn the_drivers_layouts_hold_where_only_they_fit_the_shapes() {
    let convolution = ops::Conv2d {
        input_layout: CWHN,
        kernel_layout: IcWHOc,
        ..Default::default()
    };
    let pooling = ops::Pool2d {
        pool_type: PoolType::Max,
        ksize: [2, 1],
        layout: CWHN,
        ..Default::default()
    };
    let problems = [
        Problem::new(convolution)
            .input(counting(&[3, 1, 1, 1]))
            .constant(counting(&[2, 1, 1, 1]))
            .output(listed(&[2, 1, 1, 1], &[5.0, 8.0])),
        Problem::new(pooling)
            .input(counting(&[3, 2, 1, 1]))
            .output(listed(&[2, 2, 1, 1], &[2.0, 3.0, 5.0, 6.0])),
    ];
    for problem in problems {
        let outputs = problem.solve(&Context::on("cpu").unwrap()).unwrap();
        assert_eq!(problem.first_error(&outputs), None);
    }
}

#[test]
fn they_always_hold_in_a_graph_that_layout_inference_gave() {
    let shape = [2, 1, 2, 1];
    let op = ops::InstanceNormalization {
        eps: 0.0,
        input_layout: CWHN,
    };
    let problem = Problem::new(op)
        .input(counting(&shape))
        .constant(listed(&[2], &[0.0, 0.0]))
        .constant(listed(&[2], &[1.0, 1.0]))
        .output(counting(&shape));
    let recording = Recording::of(|context| {
        let (source, result) = (problem.build(context)?, problem.build(context)?);
        Transform::layout_inference_gave(&source.graph, &[], &result.graph, &[])?;
        for built in [source, result] {
            built.graph.run()?;
            built.outputs[0].to_bytes()?;
        }
        Ok(())
    });
    let expected = [[-1.0, -1.0, 1.0, 1.0], [-1.0, 1.0, -1.0, 1.0]];
    assert_eq!(
        recording.play().unwrap(),
        expected.map(|values| listed(&shape, &values).bytes())
    );
}
