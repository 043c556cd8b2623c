//! Runs recorded calls on live objects.

use std::any::{Any, type_name};
use std::error::Error;

use bytes::Bytes;
use rustc_hash::FxHashMap;

use crate::call::Call;
use crate::schema::Receiver;
use crate::traceable::{Decode, Decoded, Mismatch, Objects, Traceable};
use crate::value::{Reference, Value, VariableId};

/// The largest buffer that a trace may ask a replay to have filled.
const SPACE_LIMIT: u64 = 1 << 32;

/// Why a call did not succeed.
#[derive(Debug, thiserror::Error)]
pub enum PlayError {
    /// The call could not be made: the trace does not give it what it takes.
    #[error(transparent)]
    Arguments(#[from] Mismatch),
    /// The method ran, and returned this error.
    #[error(transparent)]
    Failed(Box<dyn Error + Send + Sync>),
}

/// What a call gave back.
#[derive(Debug)]
pub struct Reply {
    /// Its result. Handles in it are [`Value::Null`].
    pub value: Value,
    /// The buffers that it filled.
    pub outputs: Vec<Vec<u8>>,
    /// Facts about the object that it returned.
    pub details: Value,
    objects: Objects,
}

/// The objects that the calls of a replay have returned.
#[derive(Default)]
pub struct Scope {
    variables: FxHashMap<VariableId, Objects>,
}

/// Makes the calls of a trace, one by one. They are not recorded again.
#[derive(Default)]
pub struct Player {
    scope: Scope,
}

/// A recorded call on its way into a method.
pub struct Invocation<'a> {
    call: &'a Call,
    scope: &'a Scope,
    exclusive: Option<&'a mut (dyn Any + Send + Sync)>,
}

impl Player {
    /// Makes the call, and keeps the objects that it returns for later calls.
    pub fn play(&mut self, call: &Call) -> Result<Reply, PlayError> {
        #[cfg(feature = "record")]
        let _unrecorded = crate::hook::Inside::enter();
        // An object that the call changes is out of scope meanwhile, so no argument aliases it.
        let changed = call
            .receiver
            .filter(|_| call.method.receiver == Receiver::Exclusive);
        let mut taken =
            changed.and_then(|changed| self.scope.variables.remove_entry(&changed.variable));
        let exclusive = taken
            .as_mut()
            .zip(changed)
            .and_then(|(taken, changed)| taken.1.get_mut(place(changed)));
        let invocation = Invocation {
            call,
            scope: &self.scope,
            exclusive: exclusive.map(|object| &mut **object),
        };
        let reply = (call.method.invoke)(invocation);
        self.scope.variables.extend(taken);

        let mut reply = reply?;
        self.keep(call, &mut reply);
        Ok(reply)
    }

    /// Takes `result` as the result of `call`, without making the call.
    pub fn substitute(&mut self, call: &Call, result: impl Traceable) -> Reply {
        let mut reply = Reply::new(call, result, Vec::new());
        self.keep(call, &mut reply);
        reply
    }

    /// Drops the objects of a variable.
    pub fn release(&mut self, variable: VariableId) {
        self.scope.variables.remove(&variable);
    }

    /// The object that `reference` names, if it is alive and a `T`.
    pub fn object<T: Any>(&self, reference: Reference) -> Option<&T> {
        self.scope.find(reference)
    }

    fn keep(&mut self, call: &Call, reply: &mut Reply) {
        if let Some(variable) = &call.result {
            self.scope
                .variables
                .insert(variable.id, std::mem::take(&mut reply.objects));
        }
    }
}

fn place(reference: Reference) -> usize {
    reference.element.unwrap_or(0) as usize
}

fn no_object<T>() -> Mismatch {
    let name = type_name::<T>().rsplit("::").next().unwrap_or_default();
    Mismatch(format!(
        "it uses a {name} that no earlier call made, or that was released"
    ))
}

impl Scope {
    /// The object that `value` refers to.
    pub fn object<T: Any>(&self, value: &Value) -> Decoded<&T> {
        match value {
            Value::Object(reference) => self.find(*reference),
            _ => None,
        }
        .ok_or_else(no_object::<T>)
    }

    pub(crate) fn bytes<'a>(&'a self, value: &'a Value) -> Decoded<&'a Bytes> {
        match value {
            Value::Data(data) => data.bytes().ok_or_else(|| {
                Mismatch(format!(
                    "the trace holds only a hash of these {} bytes",
                    data.size()
                ))
            }),
            Value::Object(_) => self.object(value),
            _ => Err(Mismatch::of::<Bytes>(value)),
        }
    }

    fn find<T: Any>(&self, reference: Reference) -> Option<&T> {
        self.variables
            .get(&reference.variable)?
            .get(place(reference))?
            .downcast_ref()
    }
}

impl Reply {
    fn new(call: &Call, result: impl Traceable, outputs: Vec<Vec<u8>>) -> Self {
        let mut reply = Self {
            value: result.to_value(),
            outputs,
            details: Value::Null,
            objects: Vec::new(),
        };
        let mut places = 0..;
        result.visit_tags(&mut |tag| {
            let element = places.next().filter(|_| call.method.result.is_list());
            if let Some(variable) = &call.result {
                tag.set_origin(variable.name_of(element), call.source.clone());
            }
            reply.details = tag.details().cloned().unwrap_or_default();
        });
        result.into_objects(&mut reply.objects);
        reply
    }
}

#[doc(hidden)]
impl<'a> Invocation<'a> {
    pub fn shared<T: Any>(&mut self) -> Decoded<&'a T> {
        let found = self
            .call
            .receiver
            .and_then(|receiver| self.scope.find(receiver));
        found.ok_or_else(no_object::<T>)
    }

    pub fn exclusive<T: Any>(&mut self) -> Decoded<&'a mut T> {
        let found = self
            .exclusive
            .take()
            .and_then(|object| object.downcast_mut());
        found.ok_or_else(no_object::<T>)
    }

    pub fn argument<T: Decode<'a>>(&mut self, place: usize) -> Decoded<T> {
        let name = self.call.method.parameters[place].name;
        let value = self.call.arguments.get(place).unwrap_or(&Value::Null);
        T::decode(value, self.scope)
            .map_err(|error| Mismatch(format!("argument `{name}`: {error}")))
    }

    pub fn space(&mut self, place: usize, len: Option<usize>) -> Decoded<Vec<u8>> {
        let len = match (len, self.call.arguments.get(place)) {
            (Some(len), _) => len as u64,
            (None, Some(Value::Space(len))) => *len,
            _ => return Err(Mismatch("expected a buffer to fill".into())),
        };
        match usize::try_from(len) {
            Ok(size) if len <= SPACE_LIMIT => Ok(vec![0; size]),
            _ => Err(Mismatch(format!(
                "a buffer of {len} bytes is over the limit of {SPACE_LIMIT}"
            ))),
        }
    }

    pub fn reply(&mut self, result: impl Traceable, outputs: Vec<Vec<u8>>) -> Reply {
        Reply::new(self.call, result, outputs)
    }
}
