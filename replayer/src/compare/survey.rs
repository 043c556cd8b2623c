//! Runs whole graphs on the device as the application did: compiled once, and in its order.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::bench::{Bench, Mounted};
use super::diagnosis::{Diagnosis, Trial};
use super::network::Network;
use super::rounding::Judge;
use super::workload::{Case, Run, Usage};
use crate::{Result, Tolerance};

/// For how many runs of others a graph stays compiled after its last, since it may disturb them.
const KEPT_TURNS: usize = 4;

/// Graphs, and the device to run them on.
pub(crate) struct Survey<'a> {
    pub cases: &'a [Case],
    /// One for each case.
    pub networks: &'a [Network],
    pub bench: &'a Bench,
    pub tolerance: Option<Tolerance>,
}

/// How a graph did.
pub(crate) struct Played<'a> {
    /// The run that failed, or else the first that was urgent, or else the first.
    pub run: &'a Run,
    pub trial: Trial,
    /// How many of its runs were made.
    pub count: usize,
    /// Whether `trial` is what the graph gives when nothing ran before it.
    is_fresh: bool,
}

impl<'a> Survey<'a> {
    /// Makes `runs`, each with the place of its case, and no more of a graph that has failed. After
    /// `patience` it makes only the first of each graph, and those that are `urgent`.
    pub fn play(
        &self,
        runs: &[(usize, &'a Run)],
        urgent: &[usize],
        patience: Duration,
    ) -> Result<Vec<Option<Played<'a>>>> {
        let started = Instant::now();
        let mount = |case: &Case| Mounted::new(case.model.clone(), case.usage);
        let mut graphs: Vec<_> = self.cases.iter().map(mount).collect();
        let mut judges: Vec<_> = (0..graphs.len()).map(|place| self.judge(place)).collect();
        let mut all: Vec<Option<Played>> = graphs.iter().map(|_| None).collect();
        let last_turns = BTreeMap::from_iter((0..).zip(runs).map(|(turn, run)| (run.0, turn)));
        for (turn, &(place, run)) in runs.iter().enumerate() {
            // An application that builds a graph for each frame frees them too.
            if let Some(&(old, _)) = turn.checked_sub(KEPT_TURNS).map(|turn| &runs[turn])
                && last_turns[&old] == turn - KEPT_TURNS
            {
                (graphs[old], judges[old]) = (mount(&self.cases[old]), self.judge(old));
            }
            let is_urgent = |run: &Run| urgent.contains(&run.number);
            if let Some(played) = &all[place]
                && (played.trial.failure.is_some()
                    || started.elapsed() >= patience && !is_urgent(run))
            {
                continue;
            }
            let (name, number) = (&self.cases[place].name, run.number);
            (self.bench.control).say(format_args!("{name} as a whole, run {number}"));
            let answer = self.bench.run(&mut graphs[place], &run.feeds)?;
            let whole = self.networks[place].whole();
            let trial = Trial::judged(&mut judges[place], &whole, &run.feeds, answer)?;
            let count = all[place].as_ref().map_or(0, |played| played.count) + 1;
            match &mut all[place] {
                Some(played)
                    if trial.failure.is_none() && (is_urgent(played.run) || !is_urgent(run)) =>
                {
                    played.count = count
                }
                played => {
                    *played = Some(Played {
                        run,
                        is_fresh: turn == 0 || trial.failure.is_none(),
                        trial,
                        count,
                    })
                }
            }
        }
        Ok(all)
    }

    /// The search for faults in the run that was played, unless there is nothing to look for.
    pub fn diagnosis(&self, place: usize, played: &Played<'a>) -> Option<Diagnosis<'a>> {
        let declared = self.cases[place].usage;
        let usage = match (declared, &played.trial.failure) {
            (Usage::LaidOut, None) => return None,
            // A binary computes what its graph does.
            (Usage::MadeBinary, None) => Usage::Compiled,
            (usage, _) => usage,
        };
        let mut diagnosis = Diagnosis::new(self.judge(place), self.bench, usage, &played.run.feeds);
        if played.is_fresh && usage == declared {
            diagnosis.know_whole(played.trial.clone());
        }
        Some(diagnosis)
    }

    fn judge(&self, place: usize) -> Judge<'a> {
        Judge::new(&self.networks[place], self.tolerance)
    }
}
