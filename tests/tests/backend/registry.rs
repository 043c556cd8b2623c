//! Finding operations, adding an application's own, and the log of those that ran.

use std::sync::Arc;

use vx_backend::TensorAttribute::{Input, Output, Transient};
use vx_backend::kernel::{Inputs, Outputs, Shape, Specs};
use vx_backend::registry::{self, Entry};
use vx_backend::watch::ExecutionLog;
use vx_backend::{
    Context, DataType, Error, ErrorKind, Graph, Op, Operator, Result, Signature, Tensor,
    TensorSpec, ops,
};
use vxtrace::Replay;
use vxtrace::catalog::Description;
use vxtrace_tests::sample::Recording;
use vxtrace_tracer::Traceable;

/// Declares an operation that rounds to multiples of `step`.
macro_rules! snap {
    ($(#[$option:meta])* $name:ident) => {
        #[derive(Clone, Debug, Traceable)]
        $(#[$option])*
        struct $name {
            step: f32,
        }

        impl Operator for $name {
            fn signature(&self) -> Signature {
                Signature::UNARY
            }

            fn infer(&self, inputs: &Specs, _: &Specs) -> Result<Vec<Shape>> {
                match self.step > 0.0 {
                    true => Ok(vec![inputs[0].shape.clone()]),
                    false => Err(Error::new(ErrorKind::Invalid, "its step is not positive")),
                }
            }

            fn compute(&self, inputs: &Inputs, outputs: &mut Outputs) -> Result<()> {
                let step = f64::from(self.step);
                outputs[0].map_from(&inputs[0], |value| (value / step).round() * step);
                Ok(())
            }
        }
    };
}

snap!(
    #[traced(namespace = "app")]
    Snap
);
snap!(Unregistered);
snap!(
    #[traced(cpp = "Relu")]
    Impostor
);

/// `op` of the negated input.
fn chain(context: &Context, op: impl Into<Op>) -> (Graph, Tensor) {
    let graph = context.create_graph();
    let [input, middle, output] = [Input, Transient, Output].map(|role| {
        let spec = TensorSpec::new(DataType::Float32, [2], role);
        graph.create_tensor_from(&spec, &[0.6f32, -1.4]).unwrap()
    });
    graph
        .create_operation(op)
        .bind(&[&middle], &[&output])
        .unwrap();
    graph
        .create_operation(ops::Neg)
        .bind(&[&input], &[&middle])
        .unwrap();
    (graph, output)
}

fn solve(context: &Context, op: impl Into<Op>) -> Result<Vec<f32>> {
    let (graph, output) = chain(context, op);
    graph.run()?;
    output.to_vec()
}

#[test]
fn operations_are_found_by_name_synonym_and_hash() {
    for (asked, name) in [
        ("Conv2d", "Conv2d"),
        ("Mul", "Multiply"),
        ("Dense", "FullyConnected"),
        ("LRN", "LocalResponseNormalization"),
    ] {
        assert_eq!(registry::find(asked).unwrap().name(), name);
    }
    for entry in registry::built_in() {
        assert_eq!(
            registry::find_by_hash(entry.hash()).unwrap().name(),
            entry.name()
        );
        for synonym in entry.synonyms {
            assert_eq!(registry::find(synonym).unwrap().name(), entry.name());
        }
    }
    assert_eq!(registry::find("Add").unwrap().hash(), 0xf9ae_e319_a006_c9b4);
    assert!(registry::find_by_hash(0).is_none());
}

#[test]
fn a_near_name_is_suggested() {
    for (asked, name) in [
        ("conv2d", "Conv2d"),
        ("Sofmtax", "Softmax"),
        ("dense", "FullyConnected"),
    ] {
        let error = registry::find(asked).unwrap_err().to_string();
        assert!(error.ends_with(&format!("did you mean {name}?")), "{error}");
    }
    assert!(
        !registry::find("Quux")
            .unwrap_err()
            .to_string()
            .contains("did you mean")
    );
}

#[test]
fn an_applications_own_operation_is_traced_and_replayed() {
    for _ in 0..2 {
        registry::register(Entry::of::<Snap>().also(&["Grid"])).unwrap();
    }
    let (recording, result) =
        Recording::returning(|context| solve(context, Snap { step: 0.5 }).unwrap());
    assert_eq!(result, [-0.5, 1.5]);
    let text = recording.text();
    assert!(
        text.contains("auto Snap_0 = graph_0->CreateOperation<app::Snap>(0.5f);"),
        "{text}"
    );
    let replay = Replay {
        device: Some("cpu".into()),
        ..Replay::default()
    };
    let report = replay
        .run(&vxtrace::open(&recording.trace).unwrap())
        .unwrap();
    assert!(report.is_fine() && report.checked == 1, "{report}");
    assert_eq!(
        recording.play_both().unwrap(),
        [bytemuck::cast_slice::<f32, u8>(&result)]
    );

    let engines = Description::find("Grid").unwrap().engines;
    assert_eq!(
        Vec::from_iter(engines.iter().map(|engine| engine.name)),
        ["cpu"]
    );
    let error = solve(&Context::on("cpu").unwrap(), Snap { step: 0.0 })
        .unwrap_err()
        .to_string();
    assert!(
        error.starts_with("Snap_0 (") && error.ends_with("its step is not positive"),
        "{error}"
    );
}

#[test]
fn a_replay_asks_for_an_operation_that_is_not_registered() {
    let (recording, result) =
        Recording::returning(|context| solve(context, Unregistered { step: 1.0 }).unwrap());
    assert_eq!(result, [-1.0, 1.0]);
    let replay = Replay {
        device: Some("cpu".into()),
        ..Replay::default()
    };
    let error = replay
        .run(&vxtrace::open(&recording.trace).unwrap())
        .unwrap_err()
        .to_string();
    assert!(
        error.contains("\"Unregistered\"") && error.contains("must be registered"),
        "{error}"
    );
}

#[test]
fn a_name_that_is_taken_is_refused() {
    let error = registry::register(Entry::of::<Impostor>()).unwrap_err();
    assert_eq!(
        error.to_string(),
        "the name Relu is taken by another operation"
    );
    assert!(
        (registry::find("Relu").unwrap().default)()
            .downcast::<ops::Relu>()
            .is_some()
    );
}

#[test]
fn the_log_has_what_ran_since_it_was_switched_on_or_purged() {
    let (graph, _) = chain(&Context::on("cpu").unwrap(), ops::Erf);
    let log = Arc::new(ExecutionLog::default());
    let names = || Vec::from_iter(log.read().into_iter().map(|executed| executed.name));
    graph.run().unwrap();
    graph.watch(log.clone());
    graph.run().unwrap();
    graph.run().unwrap();
    assert_eq!(names(), ["Neg_0", "Erf_0", "Neg_0", "Erf_0"]);
    log.purge();
    assert!(names().is_empty());
    graph.run().unwrap();
    assert_eq!(names(), ["Neg_0", "Erf_0"]);
}
