//! The private core, where most of the unsafe code is.
//!
//! | Module | Job |
//! | --- | --- |
//! | [`sync`] | Atomics and locks: the real ones, or loom's |
//! | [`thread`] | Each thread's state, and its exit routine |
//! | [`process`] | What `fork` and unloading a library do to the crate's global state |
//! | [`hooks`] | What the `diagnostics` feature listens to; nothing when it is off |
//! | [`bytes`] | Moving the bytes of a value whose type may be unsized |
//! | [`heap`] | Blocks of bytes |
//! | [`header`] | An object's layout and its counts |
//! | [`hazard`] | Hazard pointers, by which slots are read without counting |
//! | [`stack`] | Room on the call stack for deeply nested drops |

pub(crate) mod bytes;
pub(crate) mod hazard;
pub(crate) mod header;
pub(crate) mod heap;
pub(crate) mod hooks;
pub(crate) mod process;
pub(crate) mod stack;
pub(crate) mod sync;
pub(crate) mod thread;

#[cfg(not(target_has_atomic = "64"))]
compile_error!(
    "autorelease needs AtomicU64, which this target lacks: an object's two counts share one 64-bit word"
);

/// Declares a function that cannot unwind: a panic inside it aborts.
///
/// It is for the slow path of inlined code. A caller that might be unwound through keeps its
/// values on the stack, ready to drop, even when it takes the fast path. On stable Rust the only
/// way to say "cannot unwind" is `extern "C"`.
macro_rules! nounwind {
    ($(#[$attribute:meta])* $visibility:vis unsafe fn $($rest:tt)*) => {
        #[allow(improper_ctypes_definitions, reason = "only Rust calls it")]
        $(#[$attribute])* $visibility unsafe extern "C" fn $($rest)*
    };
    ($(#[$attribute:meta])* $visibility:vis fn $($rest:tt)*) => {
        #[allow(improper_ctypes_definitions, reason = "only Rust calls it")]
        $(#[$attribute])* $visibility extern "C" fn $($rest)*
    };
}
pub(crate) use nounwind;
