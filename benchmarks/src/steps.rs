//! Where the time of each model goes, on one thread: the operations that take the most, with
//! those of one kind and shape counted together.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::Result;
use vx_backend::kernel::{Inputs, TensorInfo};
use vx_backend::watch::{Execution, Observer};

use crate::models::network;
use crate::setting::Setting;
use crate::table;

/// The least share of a model's time that gets a row.
const SHARE: f64 = 0.01;

pub fn run(setting: &Setting) -> Result<()> {
    for (name, path) in setting.cases("models")? {
        let mut network = network(&path.join("model.tflite"))?;
        let watch = Arc::new(Stopwatch::default());
        network.graph().watch(watch.clone());
        let start = Instant::now();
        while start.elapsed() < Duration::from_secs(1) {
            network.run()?;
        }
        let mut alike = BTreeMap::<_, (f64, usize)>::new();
        for lap in watch.0.lock().expect("no panic").values() {
            let (time, count) = alike.entry(lap.label.clone()).or_default();
            (*time, *count) = (*time + lap.best, *count + 1);
        }
        let mut rows = Vec::from_iter(alike);
        rows.sort_by(|a, b| b.1.0.total_cmp(&a.1.0));
        let total: f64 = rows.iter().map(|row| row.1.0).sum();
        table::head(&[&name, "count", &table::time(total)]);
        for (label, (time, count)) in rows.iter().filter(|row| row.1.0 >= SHARE * total) {
            table::row(label, &[count.to_string(), table::time(*time)]);
        }
        println!();
    }
    Ok(())
}

/// Times each operation, by its number.
#[derive(Default)]
struct Stopwatch(Mutex<BTreeMap<usize, Lap>>);

struct Lap {
    label: String,
    start: Instant,
    best: f64,
}

impl Observer for Stopwatch {
    fn before(&self, execution: &Execution) -> vx_backend::Result<()> {
        let (step, mut laps) = (execution.step, self.0.lock().expect("no panic"));
        let lap = laps.entry(step.operation.0).or_insert_with(|| {
            let inputs: Vec<_> = step
                .inputs
                .iter()
                .take(2)
                .map(TensorInfo::to_string)
                .collect();
            let kind = execution.plan.model[step.operation].op.kind();
            let (inputs, output) = (inputs.join(", "), &step.outputs[0]);
            Lap {
                label: format!("{kind} ({}): {inputs} to {output}", execution.kernel),
                start: Instant::now(),
                best: f64::INFINITY,
            }
        });
        lap.start = Instant::now();
        Ok(())
    }

    fn after(&self, execution: &Execution, _: &Inputs) -> vx_backend::Result<()> {
        let (end, mut laps) = (Instant::now(), self.0.lock().expect("no panic"));
        if let Some(lap) = laps.get_mut(&execution.step.operation.0) {
            lap.best = lap.best.min((end - lap.start).as_secs_f64());
        }
        Ok(())
    }
}
