//! What a traced method does before and after its body.

use std::borrow::Cow;
use std::cell::{Cell, RefCell};
use std::fmt::Display;
use std::panic::Location;
use std::sync::{Arc, MutexGuard, PoisonError};

use crate::call::{Call, Note, Outcome, Variable};
use crate::recorder::{Link, LiveVariable, Session};
use crate::schema::Method;
use crate::{Error, Pending, Recorder, Tag, ToValue, Value, process};

thread_local! {
    /// Whether a traced call is running, so that the calls that it makes are not recorded.
    static INSIDE: Cell<bool> = const { Cell::new(false) };
    /// Whether `SCOPE` is set. Having no destructor, it is quicker to read.
    static SCOPED: Cell<bool> = const { Cell::new(false) };
    static SCOPE: RefCell<Option<Recorder>> = const { RefCell::new(None) };
}

/// An argument of a live call.
pub enum Argument<'a> {
    /// Anything but a buffer.
    Value(&'a dyn ToValue),
    /// A buffer to read, if there is one.
    Input(Option<&'a [u8]>),
    /// A buffer of this length to fill.
    Output(usize),
}

/// A call that is in the trace and is running.
pub struct Entered<'a> {
    recorder: Cow<'a, Recorder>,
    pending: Option<Pending>,
    result: Option<Variable>,
    returns_list: bool,
    location: &'static Location<'static>,
    _inside: Inside,
    _turn: Option<MutexGuard<'a, ()>>,
}

/// Records the beginning of a call, if it is to be recorded.
#[inline(always)]
#[track_caller]
pub fn enter<'a>(
    method: &'static Method,
    receiver: Option<&'a Tag>,
    arguments: &[Argument],
) -> Option<Entered<'a>> {
    if receiver.is_some_and(|tag| tag.0.link.get().is_none()) && !SCOPED.get() {
        return None;
    }
    record_entry(method, receiver, arguments, Location::caller())
}

fn record_entry<'a>(
    method: &'static Method,
    receiver: Option<&'a Tag>,
    arguments: &[Argument],
    location: &'static Location,
) -> Option<Entered<'a>> {
    if INSIDE.get() {
        return None;
    }
    let link = receiver.and_then(|tag| tag.0.link.get());
    if receiver.is_some() && SCOPED.get() {
        let outside = scope().filter(|scope| !link.is_some_and(|link| link.recorder().is(scope)));
        outside.inspect(Recorder::count_outside_call);
    }
    let recorder = match receiver {
        Some(_) => Cow::Borrowed(link?.recorder()),
        None => Cow::Owned(
            recorder_of(arguments)
                .or_else(scope)
                .or_else(process::recorder)?,
        ),
    };
    let turns = receiver
        .and_then(|tag| tag.0.turns.as_ref())
        .filter(|_| recorder.is_own());
    let turn = turns.map(|turns| turns.0.lock().unwrap_or_else(PoisonError::into_inner));

    let mut call = Call::new(
        method,
        link.map(Link::reference),
        Vec::with_capacity(arguments.len()),
    );
    call.time = recorder.now();
    let pending = recorder.write(|session| {
        for argument in arguments {
            call.arguments
                .push(store(argument, session, &recorder, location)?);
        }
        call.thread = session.thread();
        session.writer.name_result(&mut call);
        let site = session.site(method, location)?;
        session.writer.begin_stored(site, &mut call)
    })?;
    Some(Entered {
        recorder,
        pending: Some(pending),
        result: call.result,
        returns_list: method.result.is_list(),
        location,
        _inside: Inside::enter(),
        _turn: turn,
    })
}

fn scope() -> Option<Recorder> {
    SCOPE.try_with(|scope| scope.borrow().clone()).ok()?
}

/// The recorder of the first recorded object among `arguments`.
fn recorder_of(arguments: &[Argument]) -> Option<Recorder> {
    let mut found = None;
    for argument in arguments {
        if let Argument::Value(value) = argument {
            value.visit_tags(&mut |tag| {
                found = found
                    .take()
                    .or(tag.0.link.get().map(|link| link.recorder().clone()))
            });
        }
    }
    found
}

fn store(
    argument: &Argument,
    session: &mut Session,
    recorder: &Recorder,
    location: &Location,
) -> Result<Value, Error> {
    let given = match argument {
        Argument::Input(None) => return Ok(Value::Null),
        Argument::Input(Some(bytes)) => return session.writer.store(bytes).map(Value::Data),
        Argument::Output(len) => return Ok(Value::Space(*len as u64)),
        Argument::Value(given) => given,
    };
    let mut all_recorded = true;
    given.visit_tags(&mut |tag| {
        all_recorded &= tag
            .0
            .link
            .get()
            .is_some_and(|link| link.recorder().is(recorder))
    });
    if !all_recorded {
        recorder.count_outside_call();
        let gap = format!(
            "the call at {location} was given an object that was made outside the recording"
        );
        return session
            .writer
            .note(Note::GAP, Value::Text(gap))
            .map(|()| Value::Null);
    }
    let mut value = given.to_value();
    session.writer.store_within(&mut value).map(|()| value)
}

/// The result of a fallible method, as [`Entered::leave`] takes it.
pub fn outcome<T: ToValue, E: Display>(
    result: &Result<T, E>,
) -> Result<&dyn ToValue, &dyn Display> {
    match result {
        Ok(value) => Ok(value),
        Err(error) => Err(error),
    }
}

impl Entered<'_> {
    /// Records the end of the call. The new objects in its result join the recording.
    pub fn leave(mut self, result: Result<&dyn ToValue, &dyn Display>, outputs: &[&[u8]]) {
        let mut details = Value::Null;
        // Dropped last, so that a release follows the return.
        let _variable = match (&self.result, result) {
            (Some(variable), Ok(result)) => self.adopt(variable, result, &mut details),
            _ => None,
        };
        let outputs = if result.is_ok() { outputs } else { &[] };
        let result = result.map(ToValue::to_value).map_err(ToString::to_string);
        self.end(
            Outcome {
                details,
                ..Outcome::new(result)
            },
            outputs,
        );
    }

    fn adopt(
        &self,
        variable: &Variable,
        result: &dyn ToValue,
        details: &mut Value,
    ) -> Option<Arc<LiveVariable>> {
        let (mut live, mut places) = (None, 0..);
        result.visit_tags(&mut |tag| {
            let element = places.next().filter(|_| self.returns_list);
            let live = live.get_or_insert_with(|| {
                Arc::new(LiveVariable {
                    recorder: (*self.recorder).clone(),
                    id: variable.id,
                })
            });
            if tag
                .0
                .link
                .set(Link {
                    variable: live.clone(),
                    element,
                })
                .is_ok()
            {
                tag.set_origin(variable.name_of(element), Some(self.location.into()));
                *details = tag.details().cloned().unwrap_or_default();
            }
        });
        live
    }

    fn end(&mut self, mut outcome: Outcome, outputs: &[&[u8]]) {
        let Some(pending) = self.pending.take() else {
            return;
        };
        outcome.time = self.recorder.now();
        self.recorder.write(|session| {
            outcome.outputs = outputs
                .iter()
                .map(|bytes| session.writer.store(bytes))
                .collect::<Result<_, _>>()?;
            session.writer.end_stored(pending, outcome)
        });
    }
}

impl Drop for Entered<'_> {
    fn drop(&mut self) {
        if self.pending.is_some() {
            self.end(Outcome::new(Err("the call panicked".into())), &[]);
        }
    }
}

/// While it lives, this thread's calls are not recorded.
pub(crate) struct Inside(bool);

impl Inside {
    pub(crate) fn enter() -> Self {
        Self(INSIDE.replace(true))
    }
}

impl Drop for Inside {
    fn drop(&mut self) {
        INSIDE.set(self.0);
    }
}

/// While it lives, the objects that this thread creates are recorded. It holds the outer scope.
pub(crate) struct Scoped(Option<Recorder>);

impl Scoped {
    pub(crate) fn enter(recorder: Recorder) -> Self {
        SCOPED.set(true);
        Self(SCOPE.replace(Some(recorder)))
    }
}

impl Drop for Scoped {
    fn drop(&mut self) {
        SCOPED.set(self.0.is_some());
        SCOPE.replace(self.0.take());
    }
}
