//! Objective-C's retain, release and autorelease, in safe Rust.
//!
//! [`Retained`] is a counted pointer like `Arc`, but quicker to make and drop. Pools, opened by
//! [`with_pool`] or [`AutoreleasePool::new`], release many objects at one point of your choosing,
//! and any object can be retained to outlive its pool. Start with the [guide].
//!
//! ```
//! use autorelease::AutoreleasePool;
//!
//! let best = AutoreleasePool::scope(|pool| {
//!     let names = (1..=3).map(|n| pool.alloc_fmt(format_args!("draft {n}")));
//!     names.max().unwrap().retain()
//! });
//! assert_eq!(&*best, "draft 3");
//! ```
#![warn(
    missing_docs,
    missing_debug_implementations,
    clippy::undocumented_unsafe_blocks
)]
// The models shrink capacities to 0 and 1.
#![cfg_attr(
    autorelease_loom,
    allow(clippy::modulo_one, clippy::absurd_extreme_comparisons)
)]

mod forward;
mod interop;
#[cfg(all(test, autorelease_loom))]
mod models;
mod object;
mod pool;
mod reclaimer;
mod retained;
mod runtime;
mod slot;

#[cfg(feature = "biased")]
pub mod biased;
#[cfg(feature = "collect")]
pub mod collect;
#[cfg(feature = "diagnostics")]
pub mod diagnostics;
pub mod raw;

#[cfg(feature = "collect")]
pub use collect::Trace;
#[cfg(feature = "archery")]
pub use interop::archery::RetainedK;
pub use object::Object;
pub use pool::{
    AutoreleasePool, Autoreleased, DetachedPool, NoPoolError, PoolFullError, PoolFutureExt,
    PoolIteratorExt, PoolString, Pooled, PooledFuture, SharedPool, set_growth_warning, with_pool,
};
pub use reclaimer::{BehindError, DestructorsPanicked, Reclaimer};
pub use retained::{CopyOnWrite, HeaderSlice, Retained, ThinRetained, Weak};
pub use slot::{Mismatch, OptionSlot, PoolFor, Slot};

#[doc = include_str!("../docs/guide.md")]
pub mod guide {}

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
mod readme {}

/// What the macros expand to. Not part of the interface.
#[doc(hidden)]
pub mod __private {
    pub use crate::retained::unsize::Split;
}
