//! Recording a job, and playing its trace back call by call.

use std::path::Path;

use tempfile::TempDir;
use vx_backend::{API, Context, Error};
use vxtrace_tracer::{Event, PlayError, Player, Recorder, Trace};

/// Records what `job` does with a context on `cpu`, and returns the trace's folder.
pub fn record<T>(job: impl FnOnce(&Context) -> T) -> (TempDir, T) {
    let folder = tempfile::tempdir().unwrap();
    let recorder = Recorder::create(folder.path()).unwrap();
    let result = recorder.scope(|| job(&Context::on("cpu").unwrap()));
    recorder.finish().unwrap();
    (folder, result)
}

/// The text of the trace in a folder.
pub fn text_of(folder: &Path) -> String {
    std::fs::read_to_string(folder.join("trace_log.cc")).unwrap()
}

/// Plays a trace on `cpu`, and returns the bytes of each tensor that it reads, or the first error of a call.
pub fn play(path: &Path) -> Result<Vec<Vec<u8>>, Error> {
    let (mut player, mut reads) = (Player::default(), Vec::new());
    let trace = Trace::open(path, API).unwrap_or_else(|error| panic!("{error}"));
    for event in trace.events() {
        if let Event::Call(call, _) = event.unwrap_or_else(|error| panic!("{error}")) {
            if call.receiver.is_none() {
                player.substitute(&call, Context::on("cpu")?);
                continue;
            }
            match player.play(&call) {
                Ok(reply) => reads.extend(reply.outputs),
                Err(PlayError::Failed(error)) => return Err(*error.downcast().unwrap()),
                Err(error) => panic!("line {}: {error}", call.line),
            }
        }
    }
    Ok(reads)
}

/// Plays a trace from its binary and then from its text, which must read the same bytes.
pub fn play_both(folder: &Path) -> Result<Vec<Vec<u8>>, Error> {
    let from_binary = play(&folder.join("trace_bin.bin"));
    let edited = format!("// An edited text is parsed.\n{}", text_of(folder));
    std::fs::write(folder.join("trace_log.cc"), edited).unwrap();
    assert_eq!(
        Trace::open(folder, API).unwrap().form(),
        vxtrace_tracer::Form::Edited
    );
    let from_text = play(folder);
    assert_eq!(
        from_binary.as_ref().ok(),
        from_text.as_ref().ok(),
        "{from_text:?}"
    );
    from_binary
}

/// Plays C++ statements that hold their own data.
pub fn play_text(text: &str) -> Result<Vec<Vec<u8>>, Error> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("trace_log.cc"), text).unwrap();
    play(folder.path())
}
