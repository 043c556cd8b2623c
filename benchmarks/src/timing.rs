//! Timing on a machine that does other things too: contenders take turns, and the best time counts.

use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rustix::time::{ClockId, clock_gettime};
use vxtrace_tests::cli::Ran;

/// The shortest stretch that is timed, so that reading the clock does not count.
const STRETCH: f64 = 50e-6;

/// Does some work, and returns the seconds that one unit of it took.
pub type Contender<'a> = &'a mut dyn FnMut() -> Result<f64>;

/// The least time of each contender, over the rounds that fit in `budget`, and at least three.
pub fn race<const N: usize>(budget: Duration, mut contenders: [Contender; N]) -> Result<[f64; N]> {
    let (start, mut rounds, mut best) = (Instant::now(), 0, [f64::INFINITY; N]);
    while rounds < 3 || start.elapsed() < budget {
        for (best, contender) in best.iter_mut().zip(&mut contenders) {
            *best = best.min(contender()?);
        }
        rounds += 1;
    }
    Ok(best)
}

/// The seconds for which one call of `work` keeps this thread busy. Quick work is repeated.
pub fn seconds(mut work: impl FnMut() -> Result<()>) -> Result<f64> {
    let now = || Duration::try_from(clock_gettime(ClockId::ThreadCPUTime));
    let mut calls = 1;
    loop {
        let start = now()?;
        (0..calls).try_for_each(|_| work())?;
        match (now()? - start).as_secs_f64() {
            elapsed if elapsed >= STRETCH => return Ok(elapsed / f64::from(calls)),
            _ => calls *= 4,
        }
    }
}

/// The seconds from a process's start to its end.
pub fn process(command: &mut Command) -> Result<f64> {
    let start = Instant::now();
    let ran = Ran::of(command);
    ensure!(ran.code == Some(0), "{command:?}: {}", ran.stderr);
    Ok(start.elapsed().as_secs_f64())
}
