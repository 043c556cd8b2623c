//! Holds what the trace recorded against `cpu`. This needs no NPU.

use vxtrace_tracer::Trace;

use super::control::Control;
use super::network::Network;
use super::report::{Mismatch, Name, Problem};
use super::rounding::Judge;
use super::workload::{Case, Run};
use crate::program::Program;
use crate::session::Action;
use crate::{Result, Tolerance};

/// Judges the recorded outputs of `runs` up to the first that is wrong. Returns how many it judged.
pub(crate) fn check_outputs<'a>(
    case: &Case,
    network: &Network,
    runs: impl Iterator<Item = &'a Run>,
    tolerance: Option<Tolerance>,
    control: &Control,
) -> Result<(usize, Option<Problem>)> {
    let (mut judge, mut count) = (Judge::new(network, tolerance), 0);
    for run in runs.filter(|run| !run.recorded.is_empty()) {
        control.check()?;
        control.say(format_args!("the recorded outputs of run {}", run.number));
        count += run.recorded.len();
        if let Some(wrong) = judge.wrong(&network.whole(), &run.feeds, &run.recorded)? {
            let problem = Problem {
                graph: Some(case.name.clone()),
                run: Some(run.number),
                mismatch: Some(Mismatch {
                    tensor: Name::of_tensor(&network.model[wrong.tensor]),
                    allowed: wrong.allowed,
                    difference: wrong.difference,
                }),
                ..Problem::default()
            };
            return Ok((count, Some(problem)));
        }
    }
    Ok((count, None))
}

/// The first call that the driver failed in each graph, and the one that it never returned from.
pub(super) fn failed_calls(trace: &Trace, program: &Program) -> Vec<Problem> {
    let mut problems: Vec<Problem> = Vec::new();
    for failure in &program.failures {
        let graph = failure.graph.map(|id| program[id].name.clone());
        if Action::of(&failure.call).uses_device()
            && !problems.iter().any(|problem| problem.graph == graph)
        {
            problems.push(Problem {
                graph,
                statement: Some(trace.statement(&failure.call)),
                message: Some(failure.message.clone()),
                ..Problem::default()
            });
        }
    }
    let on_npu = program.devices.iter().any(|device| device.device != "cpu");
    if let Some(statement) = program.unfinished.clone().filter(|_| on_npu) {
        let message = "the call never returned: the program crashed, hung or was killed in it";
        problems.push(Problem {
            statement: Some(statement),
            message: Some(message.into()),
            ..Problem::default()
        });
    }
    problems
}

/// The number of the run in which a call failed, or in which the recording ended.
pub(crate) fn broken_runs(program: &Program) -> Vec<usize> {
    let failed = program.failures.iter().map(|failure| failure.call.line);
    let lines: Vec<_> = failed
        .chain(program.unfinished.iter().map(|statement| statement.line))
        .collect();
    let runs =
        (program.steps.iter()).filter(|step| matches!(step.kind, crate::program::StepKind::Run));
    (runs.enumerate())
        .filter_map(|(number, step)| lines.contains(&step.line).then_some(number))
        .collect()
}
