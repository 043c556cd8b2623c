//! Writes cases as a trace, with the outputs of `cpu` as the recorded ones.

use std::path::Path;

use rustc_hash::{FxHashMap, FxHashSet};
use vx_backend::model::{Origin, Policy, TensorNode};
use vx_backend::{Context, Graph, Source, Tensor, TensorAttribute, Transform};
use vxtrace_tracer::{Event, Handle, Recorder, Writer};

use super::symptom::Evidence;
use crate::compare::workload::{Case, Run, Usage, in_order};
use crate::{Export, Result, Staging};

/// By the name that the recorder gave an object, its name and place in the application.
type Names = FxHashMap<String, (String, Option<Source>)>;

/// Adds the trace, and a C++ project that checks for the failure in `evidence`.
pub(super) fn project(
    cases: &[Case],
    evidence: Option<&Evidence>,
    staging: &Staging,
) -> Result<()> {
    trace(cases, staging.path())?;
    let export = Export {
        tolerance: evidence.and_then(Evidence::tolerance),
        ..Export::default()
    };
    export
        .stage(&crate::open(staging.path())?, staging)
        .map(drop)
}

/// Objects keep their names, and the trace holds no times.
pub(super) fn trace(cases: &[Case], folder: &Path) -> Result<()> {
    let draft = tempfile::tempdir()?;
    let recorder = Recorder::create(draft.path())?;
    let names = recorder.scope(|| perform(cases));
    recorder.finish()?;
    let (names, mut taken) = (names?, FxHashSet::default());
    let mut writer = Writer::create(folder)?;
    for event in crate::open(draft.path())?.events() {
        let Event::Call(mut call, mut outcome) = event? else {
            continue;
        };
        (call.source, call.time) = (None, 0);
        outcome.iter_mut().for_each(|outcome| outcome.time = 0);
        if let Some(variable) = &mut call.result {
            if let Some(known) = names.get(&variable.name) {
                (variable.name, call.source) = known.clone();
            }
            while !taken.insert(variable.name.clone()) {
                variable.name += "_0";
            }
        }
        writer.write(Event::Call(call, outcome))?;
    }
    Ok(writer.finish()?)
}

/// A graph that is not valid is part of the trace all the same, so its errors are only recorded.
fn perform(cases: &[Case]) -> Result<Names> {
    let (context, mut names) = (Context::on("cpu")?, Names::default());
    let mut built = Vec::new();
    for case in cases {
        let (graph, tensors) = build(&context, case, &mut names)?;
        _ = match case.usage {
            Usage::Built => Ok(()),
            Usage::LaidOut => Transform::layout_inference(&graph, &context),
            Usage::MadeBinary => graph.compile_to_binary().map(drop),
            Usage::Compiled | Usage::Run => graph.compile(),
        };
        built.push((graph, tensors));
    }
    for (place, run) in in_order(cases) {
        if cases[place].usage == Usage::Run {
            _ = make(&cases[place], run, &built[place].0, &built[place].1);
        }
    }
    Ok(names)
}

fn build(context: &Context, case: &Case, names: &mut Names) -> Result<(Graph, Vec<Tensor>)> {
    let graph = match case.model.options.relax_mode {
        true => context.create_graph_with(&case.model.options),
        false => context.create_graph(),
    };
    let recorded = graph.tag().name().unwrap_or_default();
    names.insert(recorded.to_owned(), (case.name.clone(), None));
    let mut rename = |recorded: String, name: String, origin: &Origin| {
        names.insert(recorded, (name, origin.source()));
    };
    let mut tensors = Vec::new();
    for node in &case.model.tensors {
        let tensor = create(&graph, node)?;
        rename(tensor.name(), node.name(), &node.origin);
        tensors.push(tensor);
    }
    for node in &case.model.operations {
        let operation = graph.create_operation(node.op.clone());
        rename(operation.name(), node.name(), &node.origin);
        (node.origin.label.iter()).for_each(|label| operation.set_label(label));
        let [inputs, outputs] = [&node.inputs, &node.outputs]
            .map(|ids| Vec::from_iter(ids.iter().map(|id| &tensors[id.0])));
        operation.bind(&inputs, &outputs)?;
        let policy = node.policy;
        if policy != Policy::default() {
            let (size_rounding, bits) = (policy.size_rounding, policy.accumulator_bits);
            operation.set_rounding_policy(policy.overflow, policy.rounding, size_rounding, bits);
        }
    }
    Ok((graph, tensors))
}

fn create(graph: &Graph, node: &TensorNode) -> Result<Tensor> {
    if node.placeholder {
        return Ok(graph.create_tensor_placeholder());
    }
    let data = node.data.as_ref().map(|data| &data[..]);
    let tensor = graph.create_tensor_from_bytes(&node.spec, data)?;
    (node.origin.label.iter()).for_each(|label| tensor.set_label(label));
    if node.scalar {
        tensor.set_scalar(true);
    }
    Ok(tensor)
}

fn make(case: &Case, run: &Run, graph: &Graph, tensors: &[Tensor]) -> vx_backend::Result<()> {
    for (id, bytes) in &run.feeds {
        tensors[id.0].copy_bytes_to_tensor(bytes)?;
    }
    graph.run()?;
    for (tensor, producer) in tensors.iter().zip(case.model.producers()) {
        if producer.is_some() && tensor.spec().attribute != TensorAttribute::Transient {
            tensor.to_bytes()?;
        }
    }
    Ok(())
}
