//! Pools: deferred releases, the frames that hold them, and each thread's stack of frames.

pub(crate) mod after_drain;
mod autoreleased;
mod buffer;
mod detached;
mod entry;
mod errors;
mod frame;
mod future;
mod guard;
mod iter;
mod methods;
mod panics;
mod pooled;
mod stack;
mod warnings;

pub use autoreleased::Autoreleased;
pub use detached::DetachedPool;
pub use errors::{NoPoolError, PoolFullError};
pub use future::{PoolFutureExt, PooledFuture};
pub use guard::{AutoreleasePool, with_pool};
pub use iter::PoolIteratorExt;
pub use pooled::Pooled;
pub use warnings::set_growth_warning;

pub(crate) use entry::Entry;
pub(crate) use frame::Frame;
pub(crate) use guard::isolated;
pub(crate) use panics::{Panic, discard};
#[cfg(feature = "collect")]
pub(crate) use panics::{keep_first, resume};
#[cfg(feature = "diagnostics")]
pub(crate) use {stack::map_open_frames, warnings::sites_without_pool};
