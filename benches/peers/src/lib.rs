//! What the comparisons share. Each binary in `bin/` is one topic.
//!
//! A *row* is one workload, done by several *sides*: ours, the *peers*, and any that are shown only
//! for scale. Its *ratio* is the fastest peer's time divided by ours, so above 1 is a win.

pub mod baseline;
pub mod pointers;
pub mod row;
pub mod suite;
pub mod timers;
pub mod work;

pub use suite::{Side, Suite, for_scale, ours, peer};
pub use timers::{Timer, look, on_threads, repeat};

/// Makes mimalloc the global allocator, for every side.
#[macro_export]
macro_rules! use_mimalloc {
    () => {
        #[global_allocator]
        static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;
    };
}
