//! Files that were mangled on their way, or made to do harm.

mod fuzz;
mod limits;
mod mutation;
mod text;
