//! Every operation on `cpu`, on one thread, against a plain multiply-add loop of the same size.

use std::hint::black_box;
use std::time::Duration;

use anyhow::{Context, Result};
use vx_backend::DataType::{Float16, Float32, Int16, Uint8};
use vx_backend::device::{Device, cpu::Cpu};
use vx_backend::model::TensorId;
use vx_backend::ops;
use vxtrace_tests::Rng;
use vxtrace_tests::workloads::{Operand, Workload, workloads};

use crate::setting::Setting;
use crate::table;
use crate::timing::{race, seconds};

/// The width, height and channels of the small and of the large image.
const SIZES: [[usize; 3]; 2] = [[8, 8, 8], [64, 64, 64]];

pub fn run(setting: &Setting) -> Result<()> {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build()?;
    let columns = [Float32, Uint8].map(|data_type| SIZES.map(|size| workloads(data_type, size)));
    let wide = [Float16, Int16].map(|data_type| workloads(data_type, SIZES[1]));
    let columns = [columns.as_flattened(), &wide].concat();
    table::head(&[
        "operation",
        "float32, small",
        "float32, large",
        "uint8, small",
        "uint8, large",
        "float16, large",
        "int16, large",
    ]);
    for (number, workload) in columns[0].iter().enumerate() {
        let name = format!("{} {}", workload.op.kind(), workload.variant);
        if setting.wants(&name) {
            let cells = columns
                .iter()
                .map(|column| pool.install(|| measure(&column[number])));
            let cells = cells.collect::<Result<Vec<_>>>().context(name.clone())?;
            table::row(name.trim_end(), &cells);
        }
    }
    println!();
    Ok(())
}

/// The workload's time, and how many times its bound that is.
fn measure(workload: &Workload) -> Result<String> {
    let rng = &mut Rng::with_seed(0);
    let mut model = workload.model(rng)?;
    let mut executable = Cpu::default().compile(&model)?;
    let mut idle_model = Workload::new(ops::Neg, [Operand::new(Float32, &[1])]).model(rng)?;
    let mut idle = Cpu::default().compile(&idle_model)?;

    let count = |id: TensorId| model[id].spec.element_count() as usize;
    let node = &model.operations[0];
    let [read, written] = [&node.inputs, &node.outputs].map(|ids| ids.iter().copied().map(count));
    let (read, written) = (read.max().unwrap_or(1), written.sum::<usize>());
    let (source, mut target) = (vec![1f32; read.max(written)], vec![0f32; read.max(written)]);
    let passes = (written * workload.depth) as f64 / source.len() as f64;

    let [time, overhead, pass] = race(
        Duration::from_millis(25),
        [
            &mut || seconds(|| Ok(executable.run(&mut model, &[])?)),
            &mut || seconds(|| Ok(idle.run(&mut idle_model, &[])?)),
            &mut || {
                seconds(|| {
                    multiply_add(black_box(&source), black_box(&mut target));
                    Ok(())
                })
            },
        ],
    )?;
    let ratio = time / (overhead + pass * passes.max(1.0));
    Ok(format!("{} ({ratio:.1})", table::time(time)))
}

fn multiply_add(source: &[f32], target: &mut [f32]) {
    for (result, value) in target.iter_mut().zip(source) {
        *result += value * 0.5;
    }
}
