//! A trace for people to read.

use std::io::Write;

use vxtrace_tracer::cpp::Log;
use vxtrace_tracer::{Event, Trace};

use crate::Result;

/// Writes the statements, one on each line, as the recorder spells them. A comment marks a call
/// that failed, and the end of a trace that is cut off.
pub fn cpp(trace: &Trace, out: &mut dyn Write) -> Result<()> {
    let mut log = Log::default();
    for event in trace.events() {
        match event? {
            Event::Release(variable) => log.forget(variable),
            Event::Call(call, outcome) => {
                out.write_all(log.spell(&call).as_bytes())?;
                match outcome.and_then(|outcome| outcome.result.err()) {
                    Some(failure) => writeln!(out, " // failed: {failure:?}")?,
                    None => out.write_all(b"\n")?,
                }
            }
        }
    }
    if trace.is_cut_off() {
        writeln!(out, "// The trace is cut off here.")?;
    }
    Ok(())
}
