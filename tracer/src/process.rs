//! The recording that the environment asks for, and the life of the process: exit and fork.

use std::env;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Mutex, Once, PoisonError};

use once_cell::sync::Lazy;

use crate::recorder::warn;
use crate::{Recorder, Writer};

/// The folder and the file prefix that the environment names.
static REQUEST: Lazy<Option<(PathBuf, String)>> = Lazy::new(|| {
    if let Some(folder) = env::var_os("VXTRACE_DIR").filter(|folder| !folder.is_empty()) {
        return Some((folder.into(), String::new()));
    }
    // TIM-VX puts this before the file names as it is: `out/` is a folder, and `out/a_` a prefix.
    let prefix = env::var("TRACE_DUMP_PREFIX")
        .ok()
        .filter(|prefix| !prefix.is_empty())?;
    let (folder, prefix) = prefix.split_at(prefix.rfind('/').map_or(0, |slash| slash + 1));
    Some((Path::new(".").join(folder), prefix.to_owned()))
});

/// The recorder, unless it could not start, with the [`fork_count`] at which it was tried.
static RECORDER: Mutex<Option<(u32, Option<Recorder>)>> = Mutex::new(None);

/// The recorder that the environment asks for. A forked child gets its own.
pub(crate) fn recorder() -> Option<Recorder> {
    let (folder, prefix) = REQUEST.as_ref()?;
    let mut started = RECORDER.lock().unwrap_or_else(PoisonError::into_inner);
    if started.is_none() {
        // SAFETY: the handler is a plain function that does not unwind.
        unsafe { libc::atexit(finish) };
    }
    started.take_if(|started| started.0 != fork_count());
    started
        .get_or_insert_with(|| (fork_count(), start(folder, prefix)))
        .1
        .clone()
}

fn start(folder: &Path, prefix: &str) -> Option<Recorder> {
    let writer = Writer::create_with_prefix(folder, prefix);
    let writer = writer
        .inspect_err(|error| warn(format_args!("nothing is recorded: {error}")))
        .ok()?;
    if let Some(own) = writer.path().parent().filter(|own| *own != folder) {
        warn(format_args!(
            "another process is recording to {}, so this one records to {}",
            folder.display(),
            own.display()
        ));
    }
    Some(writer.into())
}

extern "C" fn finish() {
    if let Ok(Some((_, Some(recorder)))) = RECORDER.try_lock().as_deref() {
        // An error was told when it happened, and a trace that lacks its end says so itself.
        _ = recorder.finish();
    }
}

/// How many forks lie between this process and the one that first recorded.
pub(crate) fn fork_count() -> u32 {
    static COUNT: AtomicU32 = AtomicU32::new(0);
    static WATCHING: Once = Once::new();
    extern "C" fn in_child() {
        COUNT.fetch_add(1, Ordering::Relaxed);
    }
    // SAFETY: the handler only adds to an atomic, which is safe in a forked child.
    WATCHING.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(in_child)) });
    COUNT.load(Ordering::Relaxed)
}
