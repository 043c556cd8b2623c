//! A recording of live calls. It never fails the application: on an error it stops, and says so.

use std::io::Write;
use std::panic::Location;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use rustc_hash::FxHashMap;

use crate::call::Event;
use crate::process::fork_count;
use crate::schema::Method;
use crate::value::{Reference, VariableId};
use crate::{Error, Writer, hook};

/// Records the objects that are created in its scopes, and every call on them, on any thread.
///
/// Clones share the recording. It ends at [`Recorder::finish`], or when the last clone and the last
/// recorded object are dropped.
#[derive(Clone)]
pub struct Recorder(Arc<Shared>);

struct Shared {
    path: PathBuf,
    state: Mutex<State>,
    started: Instant,
    /// A forked child has the parent's mappings, and must leave them alone.
    fork_count: u32,
    outside_calls: AtomicU64,
}

enum State {
    Open(Box<Session>),
    Failed(Error),
    Closed,
}

/// An open recording.
pub(crate) struct Session {
    pub(crate) writer: Writer,
    /// Sites by the addresses of their method and location.
    sites: FxHashMap<(usize, usize), u32>,
    threads: FxHashMap<u64, u32>,
}

/// Ties an object to the variable that names it.
pub(crate) struct Link {
    pub(crate) variable: Arc<LiveVariable>,
    pub(crate) element: Option<u32>,
}

/// A variable that some object still needs. Dropping it records the release.
pub(crate) struct LiveVariable {
    pub(crate) recorder: Recorder,
    pub(crate) id: VariableId,
}

impl Recorder {
    /// Starts a trace in `folder`, as [`Writer::create`] does.
    pub fn create(folder: impl AsRef<Path>) -> Result<Self, Error> {
        Writer::create(folder).map(Self::from)
    }

    /// Runs `job`, and records the objects that it creates on this thread.
    pub fn scope<T>(&self, job: impl FnOnce() -> T) -> T {
        let _scoped = hook::Scoped::enter(self.clone());
        job()
    }

    /// The path of its `trace_bin.bin`.
    pub fn path(&self) -> &Path {
        &self.0.path
    }

    /// How many calls in its scopes were on objects made outside them, and so are not in the trace.
    pub fn outside_calls(&self) -> u64 {
        self.0.outside_calls.load(Ordering::Relaxed)
    }

    /// Marks the trace as whole, and records nothing more. Returns the error that stopped the
    /// recording, if one did.
    pub fn finish(&self) -> Result<(), Error> {
        self.0.finish()
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Whether this process began the recording, and not one that it was forked from.
    pub(crate) fn is_own(&self) -> bool {
        self.0.fork_count == fork_count()
    }

    pub(crate) fn count_outside_call(&self) {
        self.0.outside_calls.fetch_add(1, Ordering::Relaxed);
    }

    /// Nanoseconds since the recording began.
    pub(crate) fn now(&self) -> u64 {
        self.0.started.elapsed().as_nanos() as u64
    }

    /// Runs `write` if the recording is open, and stops the recording if it fails.
    pub(crate) fn write<T>(
        &self,
        write: impl FnOnce(&mut Session) -> Result<T, Error>,
    ) -> Option<T> {
        if !self.is_own() {
            return None;
        }
        let mut state = self.0.state.lock().unwrap_or_else(PoisonError::into_inner);
        let State::Open(session) = &mut *state else {
            return None;
        };
        match write(session) {
            Ok(written) => Some(written),
            Err(error) => {
                warn(format_args!(
                    "recording stopped, and the trace is incomplete: {error}"
                ));
                *state = State::Failed(error);
                None
            }
        }
    }
}

impl From<Writer> for Recorder {
    fn from(writer: Writer) -> Self {
        let path = writer.path().to_owned();
        let session = Session {
            writer,
            sites: FxHashMap::default(),
            threads: FxHashMap::default(),
        };
        Self(Arc::new(Shared {
            path,
            state: Mutex::new(State::Open(Box::new(session))),
            started: Instant::now(),
            fork_count: fork_count(),
            outside_calls: AtomicU64::new(0),
        }))
    }
}

impl Shared {
    fn finish(&self) -> Result<(), Error> {
        if self.fork_count != fork_count() {
            return Ok(());
        }
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        match std::mem::replace(&mut *state, State::Closed) {
            State::Open(session) => session.writer.finish(),
            State::Failed(error) => Err(error),
            State::Closed => Ok(()),
        }
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        _ = self.finish();
        // A writer that is still here belongs to the parent process.
        std::mem::forget(std::mem::replace(
            &mut self.state,
            Mutex::new(State::Closed),
        ));
    }
}

impl Session {
    pub(crate) fn site(
        &mut self,
        method: &'static Method,
        location: &'static Location,
    ) -> Result<u32, Error> {
        let key = (
            std::ptr::from_ref(method).addr(),
            std::ptr::from_ref(location).addr(),
        );
        if let Some(&site) = self.sites.get(&key) {
            return Ok(site);
        }
        let site = self.writer.site(method, Some(location.into()))?;
        self.sites.insert(key, site);
        Ok(site)
    }

    /// The number of the calling thread in this trace.
    pub(crate) fn thread(&mut self) -> u32 {
        static THREADS: AtomicU64 = AtomicU64::new(0);
        thread_local!(static THREAD: u64 = THREADS.fetch_add(1, Ordering::Relaxed));
        let next = self.threads.len() as u32;
        *self
            .threads
            .entry(THREAD.with(|thread| *thread))
            .or_insert(next)
    }
}

impl Link {
    pub(crate) fn reference(&self) -> Reference {
        Reference {
            variable: self.variable.id,
            element: self.element,
        }
    }

    pub(crate) fn recorder(&self) -> &Recorder {
        &self.variable.recorder
    }
}

impl Drop for LiveVariable {
    fn drop(&mut self) {
        self.recorder
            .write(|session| session.writer.write(Event::Release(self.id)));
    }
}

/// Tells the user, who has no other way to learn it. Unlike `eprintln!` it cannot panic.
pub(crate) fn warn(message: std::fmt::Arguments) {
    _ = writeln!(std::io::stderr(), "vxtrace: {message}");
}
