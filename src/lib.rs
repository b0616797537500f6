#![doc = include_str!("../README.md")]
#![warn(
    missing_docs,
    missing_debug_implementations,
    clippy::undocumented_unsafe_blocks
)]

mod block;
mod count;
mod deep_drop;
mod forward;
mod heap;
mod interop;
mod object;
mod pool;
mod retained;
mod sync;

#[cfg(feature = "archery")]
pub use interop::archery::RetainedK;
pub use object::Object;
pub use pool::{AutoreleasePool, Autoreleased, NoPoolError, Pooled, set_growth_warning, with_pool};
pub use retained::{CopyOnWrite, Retained, Weak};

#[doc = include_str!("../docs/guide.md")]
pub mod guide {}

/// What the macros expand to. Not part of the interface.
#[doc(hidden)]
pub mod __private {
    pub use crate::retained::unsize::Split;
}
