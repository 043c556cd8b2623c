//! A summary of a trace.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;
use vxtrace_tracer::{Event, Form, Statement, Trace};

use crate::Result;
use crate::session::{Action, gaps, recorded_device};
use crate::text::{self, count};

/// What a trace holds. `Display` gives it as text.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Info {
    /// What its calls are read from: `binary`, `edited text` or `text`.
    pub form: &'static str,
    /// The devices that it was recorded on.
    pub devices: Vec<String>,
    /// Their drivers' tuning variables.
    pub environment: Vec<String>,
    /// The number of calls.
    pub calls: u64,
    /// How many of them failed.
    pub failed: u64,
    /// The number of threads that made them.
    pub threads: u64,
    /// From the start of the recording to the end of the last call.
    pub seconds: f64,
    /// The number of graphs.
    pub graphs: u64,
    /// The number of tensors.
    pub tensors: u64,
    /// The number of operations of each kind.
    pub ops: BTreeMap<String, u64>,
    /// The number of runs.
    pub runs: u64,
    /// How many runs of the application came before those.
    pub earlier_runs: u64,
    /// The bytes that the application gave to tensors.
    pub bytes_in: u64,
    /// How many tensors it read.
    pub reads: u64,
    /// How many of those the trace holds.
    pub outputs: u64,
    /// Whether the recording ended early.
    pub cut_off: bool,
    /// Why it did, if the application went on.
    pub stopped: Option<String>,
    /// The statement that was running when it did.
    pub unfinished: Option<String>,
    /// That statement, with its place.
    pub unfinished_at: Option<Statement>,
    /// What the recorder could not capture.
    pub gaps: Vec<String>,
}

impl Info {
    /// Reads all of a trace, without making its calls.
    pub fn of(trace: &Trace) -> Result<Self> {
        let unfinished_at = trace.unfinished()?;
        let mut info = Self {
            form: match trace.form() {
                Form::Binary => "binary",
                Form::Edited => "edited text",
                Form::Text => "text",
            },
            earlier_runs: trace.earlier_runs(),
            cut_off: trace.is_cut_off(),
            stopped: trace.stopped().map(str::to_owned),
            unfinished: unfinished_at
                .as_ref()
                .map(|statement| statement.text.clone()),
            unfinished_at,
            gaps: gaps(trace).map(str::to_owned).collect(),
            ..Self::default()
        };
        for event in trace.events() {
            let Event::Call(call, outcome) = event? else {
                continue;
            };
            let outcome = outcome.as_ref();
            info.calls += 1;
            info.failed += u64::from(outcome.is_some_and(|outcome| outcome.result.is_err()));
            info.threads = info.threads.max(u64::from(call.thread) + 1);
            let time = outcome.map_or(call.time, |outcome| outcome.time);
            info.seconds = info.seconds.max(time as f64 * 1e-9);
            info.bytes_in =
                (info.bytes_in).saturating_add(call.input().map_or(0, |data| data.size()));
            match Action::of(&call) {
                Action::Open => {
                    let device = recorded_device(outcome);
                    add_new(&mut info.devices, device.iter().map(text::device));
                    add_new(
                        &mut info.environment,
                        device.into_iter().flat_map(|device| device.environment),
                    );
                }
                Action::CreateTensor => info.tensors += 1,
                Action::Run => info.runs += 1,
                Action::Read => {
                    info.reads += 1;
                    info.outputs += outcome.map_or(0, |outcome| outcome.outputs.len() as u64);
                }
                Action::CreateGraph => info.graphs += 1,
                Action::Other => {
                    if let Some(op) = call.method.family_member(&call.arguments) {
                        *info.ops.entry(op.kind.to_string()).or_default() += 1;
                    }
                }
                _ => {}
            }
        }
        Ok(info)
    }
}

fn add_new(list: &mut Vec<String>, items: impl Iterator<Item = String>) {
    /// More than any application has, and few enough to search one by one.
    const LIMIT: usize = 256;
    for item in items {
        if list.len() < LIMIT && !list.contains(&item) {
            list.push(item);
        }
    }
}

impl fmt::Display for Info {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut row = |name: &str, value: &dyn fmt::Display| writeln!(f, "{name:<12}{value}");
        row("read from", &self.form)?;
        self.devices
            .iter()
            .try_for_each(|device| row("device", device))?;
        (self.environment.iter())
            .try_for_each(|variable| row("variable", &variable.escape_debug()))?;
        let mut calls = self.calls.to_string();
        if self.seconds > 0.0 {
            calls += &format!(
                " in {:.3} s on {}",
                self.seconds,
                count(self.threads, "thread")
            );
        }
        row("calls", &calls)?;
        if self.failed > 0 {
            row("failed", &self.failed)?;
        }
        row("graphs", &self.graphs)?;
        row("tensors", &self.tensors)?;
        row("operations", &self.ops.values().sum::<u64>())?;
        for (kind, number) in &self.ops {
            row("", &format_args!("{number:>5} {kind}"))?;
        }
        row("runs", &self.runs)?;
        if self.earlier_runs > 0 {
            row("left out", &count(self.earlier_runs, "earlier run"))?;
        }
        row("data in", &count(self.bytes_in, "byte"))?;
        row(
            "reads",
            &format_args!("{}, of which {} recorded", self.reads, self.outputs),
        )?;
        self.gaps.iter().try_for_each(|gap| row("missing", gap))?;
        if let Some(cause) = &self.stopped {
            row("cut off", &format_args!("recording stopped: {cause}"))?;
        } else if self.cut_off {
            row("cut off", &"the recording ended early")?;
        }
        (self.unfinished_at.iter()).try_for_each(|statement| row("unfinished", statement))
    }
}
