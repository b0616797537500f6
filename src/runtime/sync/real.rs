//! The primitives of an ordinary build.

pub(crate) use super::lock::{Backoff, Mutex};
pub(crate) use std::sync::atomic;

/// Declares a `static` that every loom execution gets afresh.
macro_rules! global {
    ($(#[$doc:meta])* static $name:ident: $type:ty = $value:expr;) => {
        $(#[$doc])*
        static $name: $type = $value;
    };
}

/// Declares a thread-local that needs no set-up and has no destructor, so that it costs one
/// address computation and stays usable while the thread exits. On some targets std resets it
/// then, so it must own nothing: that belongs in `thread::Local`.
macro_rules! local {
    ($(#[$doc:meta])* static $name:ident: $type:ty = $value:expr;) => {
        const _: () = assert!(!std::mem::needs_drop::<$type>());
        std::thread_local!($(#[$doc])* static $name: $type = const { $value });
    };
}

pub(crate) use {global, local};

/// Marks where a `SeqCst` write must come before a `SeqCst` read. The orderings see to that.
#[inline(always)]
pub(crate) fn model_seq_cst() {}

/// Marks where the memory of an atomic is freed.
///
/// # Safety
///
/// The caller is about to free it.
#[inline(always)]
pub(crate) unsafe fn model_free(_: *mut atomic::AtomicU64) {}

/// Declares a function that is `const` except under loom.
macro_rules! const_fn {
    ($(#[$attribute:meta])* $visibility:vis fn $($rest:tt)*) => {
        $(#[$attribute])* $visibility const fn $($rest)*
    };
}
pub(crate) use const_fn;
