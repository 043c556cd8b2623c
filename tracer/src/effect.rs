//! What a method does to the objects of an API. A trace that leaves out earlier runs needs this to
//! tell which earlier calls still matter.

use crate::schema::Method;
use crate::value::Value;

/// What a call changes. It is declared with `#[traced(effect = ...)]`.
#[derive(Clone, Copy, Debug, Default)]
pub enum Effect {
    /// It adds to the set-up for good. This is never wrong, but every such call is kept.
    #[default]
    Builds,
    /// It makes an object that holds data. The function tells from the arguments whether
    /// preparing takes a copy of that data, so that what was written before then still matters.
    Holds(fn(&[Value]) -> bool),
    /// It changes nothing.
    Reads,
    /// It replaces what the last call of this method set on its object.
    Sets,
    /// It gives its object the objects that each run reads.
    Feeds,
    /// It gives its object the objects that each run writes. One that it is also fed carries state.
    Yields,
    /// It moves data between objects, out of the trace's sight.
    Moves,
    /// It fixes what was set up so far. A second call changes nothing.
    Prepares,
    /// It is a run. The function gives the method that a first run implies, if there is one.
    Runs(fn() -> Option<&'static Method>),
}
