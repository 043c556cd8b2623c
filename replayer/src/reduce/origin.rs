//! Where a reduction on a device starts: the fault that a comparison finds, in its smallest part.

use super::symptom::Evidence;
use crate::compare::bench::Bench;
use crate::compare::diagnosis::Finding;
use crate::compare::inquiry::{PATIENCE, obstacle};
use crate::compare::network::Network;
use crate::compare::recording::{broken_runs, check_outputs};
use crate::compare::survey::{Played, Survey};
use crate::compare::workload::{Case, Run, Usage, in_order};
use crate::text::device;
use crate::{Error, Program, Result, Tolerance};

/// Gives `found` ever smaller cases that fail. Returns whether the last is down to the fault.
pub(super) fn find(
    all: Vec<Case>,
    program: &Program,
    bench: &Bench,
    tolerance: Option<Tolerance>,
    mut found: impl FnMut(Vec<Case>, Evidence),
) -> Result<bool> {
    let (mut cases, mut networks, mut obstacles) = (Vec::new(), Vec::new(), String::new());
    let mut urgent = broken_runs(program);
    for mut case in all {
        let network = Network::new(&case.model);
        if let Some(obstacle) = obstacle(&case, &network)? {
            obstacles += &format!("\n  not checked: {obstacle}");
            continue;
        }
        let runs = case.runs.iter();
        let (_, problem) = check_outputs(&case, &network, runs, tolerance, &bench.control)?;
        urgent.extend(problem.and_then(|problem| problem.run));
        if case.usage == Usage::Compiled {
            case.usage = Usage::Run;
        }
        cases.push(case);
        networks.push(network);
    }
    let survey = Survey {
        cases: &cases,
        networks: &networks,
        bench,
        tolerance,
    };
    let all = survey.play(&in_order(&cases), &urgent, PATIENCE)?;
    let mut all: Vec<_> = (0..)
        .zip(all)
        .filter_map(|(place, each)| Some((place, each?)))
        .collect();
    all.sort_by_key(|(_, played)| (played.trial.failure.is_none(), played.run.number));
    for (place, played) in &all {
        let (case, network) = (&cases[*place], &networks[*place]);
        let whole = played.trial.failure.as_ref();
        if let Some(failure) = whole.cloned() {
            let model = network.model.clone();
            found(up_to(&cases, played), Evidence { model, failure });
        }
        let Some(mut diagnosis) = survey.diagnosis(*place, played) else {
            continue;
        };
        let is_it =
            |finding: &Finding| whole.is_none_or(|whole| whole.kind() == finding.failure.kind());
        diagnosis.search(is_it)?;
        if let Some(finding) = diagnosis.findings.iter().find(|finding| is_it(finding)) {
            let (part, evidence) = cut_out(case, network, played, finding);
            found(vec![part], evidence);
            return Ok(true);
        } else if whole.is_some() {
            return Ok(false);
        }
    }
    let runs: usize = cases.iter().map(|case| case.runs.len()).sum();
    let made: usize = all.iter().map(|(_, played)| played.count).sum();
    if made < runs {
        obstacles +=
            &format!("\n  {made} of its {runs} runs were made; `vxtrace trim` keeps others");
    }
    if !urgent.is_empty() {
        obstacles += "\n  it failed when it was recorded: reduce it on that chip and driver";
    }
    let device = device(&bench.device.identity());
    Err(Error::Refused(format!(
        "the trace does not fail on {device}, so there is nothing to reduce{obstacles}"
    )))
}

/// `cases` without the runs after the one that was played.
fn up_to(cases: &[Case], played: &Played) -> Vec<Case> {
    let mut cases = cases.to_vec();
    for case in &mut cases {
        case.runs.retain(|run| run.number <= played.run.number);
    }
    cases.retain(|case| !case.runs.is_empty());
    cases
}

fn cut_out(case: &Case, network: &Network, played: &Played, finding: &Finding) -> (Case, Evidence) {
    let cut = network.cut(&finding.part);
    let run = Run {
        feeds: cut.inward(&finding.feeds),
        ..Run::default()
    };
    let evidence = Evidence {
        model: cut.model.clone(),
        failure: cut.failure(&finding.failure),
    };
    let part = Case {
        model: cut.model,
        runs: vec![run],
        usage: played
            .trial
            .failure
            .as_ref()
            .map_or(Usage::Run, |_| case.usage),
        ..case.clone()
    };
    (part, evidence)
}
