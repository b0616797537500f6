//! Pools: deferred releases, and an arena for the objects that a pool makes itself.
//!
//! ```text
//!  AutoreleasePool      DetachedPool      SharedPool
//!  (on the thread's     (owns one)        (one for each
//!   stack of them)           |             thread)
//!         `------------------+-----------------'
//!                          Frame
//!             .--------------+--------------.
//!          Entries          Runs          Scratch
//! ```
//!
//! | Term | Meaning |
//! | --- | --- |
//! | frame | The state of one pool. |
//! | entry | One deferred release. |
//! | drain | To send a frame's releases. |
//! | run | Free blocks that a frame has taken from the heap, and makes objects in. |
//! | escape | To be retained through a `Pooled`, and so perhaps outlive the pool. |
//! | scratch | Raw bytes for values that are still growing, and for `Allocator`. |
//! | lent | Said of what a `Pooled` may point at. Only the pool's owner may release it. |
//! | reserved entry | The entry that an `Autoreleased` fills when it is dropped. |
//! | ticket | That handle's claim to its reserved entry. A drain that reaches one unfilled *abandons* it. |
//! | marker | An entry that stands for no release: the start of a turn in a shared pool, or a tombstone. |
//! | lane | A frame's runs of one size class. A periodic *review* returns the lanes that are unused. |
//! | stale handle | An `Autoreleased` whose reserved entry a drain has passed. |
//!
//! A drain pops the entries, newest first, and then rewinds the runs and the scratch. An object in a
//! run needs an entry only if it has drop glue, so the rest die at no cost each.
//!
//! The three pools differ only in where their frames are. [`alloc`] has their common logic, and
//! [`methods`] their common interface.

pub(crate) mod after_drain;
mod alloc;
#[cfg(feature = "allocator-api2")]
mod allocator;
mod autoreleased;
mod detached;
mod errors;
mod frame;
mod future;
mod growing;
mod guard;
mod iter;
mod methods;
mod panics;
mod pooled;
mod shared;
mod stack;
mod string;
mod warnings;

pub use autoreleased::Autoreleased;
pub use detached::DetachedPool;
pub use errors::{NoPoolError, PoolFullError};
pub use future::{PoolFutureExt, PooledFuture};
pub use guard::{AutoreleasePool, with_pool};
pub use iter::PoolIteratorExt;
pub use pooled::Pooled;
pub use shared::SharedPool;
pub use string::PoolString;
pub use warnings::set_growth_warning;

pub(crate) use alloc::Pool;
pub(crate) use frame::{Entry, Frame};
pub(crate) use guard::isolated;
pub(crate) use panics::{Panic, discard};
#[cfg(feature = "collect")]
pub(crate) use panics::{keep_first, resume};
#[cfg(feature = "diagnostics")]
pub(crate) use {frame::Snapshot, stack::open_frames, warnings::sites_without_pool};

/// What pools keep for each thread.
pub(crate) struct ThreadState {
    stack: stack::Stack,
    warnings: warnings::ThreadState,
    /// The runs of the last detached pool that ended here, for the next one that needs some.
    spare_runs: std::cell::Cell<Option<crate::Retained<frame::Runs>>>,
}

impl ThreadState {
    pub(crate) const fn new() -> Self {
        Self {
            stack: stack::Stack::new(),
            warnings: warnings::ThreadState::new(),
            spare_runs: std::cell::Cell::new(None),
        }
    }

    /// Sends the autoreleases of the frames that are still open. Returns whether there were any.
    pub(crate) fn release_autoreleased(&self) -> bool {
        self.stack.release_autoreleased()
    }

    /// Frees what is kept for reuse, and leaves the open frames to their guards.
    pub(crate) fn release_resources(&self) {
        self.stack.dismantle();
        drop(self.spare_runs.take());
    }
}
