//! The two files of a trace. `docs/format.md` specifies them.

mod appender;
mod blobs;
mod folder;
mod frame;
mod reader;
mod writer;

pub use folder::numbered_folder;
pub(crate) use folder::{BINARY_NAME, TEXT_NAME};
pub(crate) use frame::VERSION;
pub use frame::content_hash;
pub(crate) use reader::{Binary, is_being_written, load};
pub use writer::{Pending, Writer};
