//! The tests of the public API, with a module for each topic: `cargo test --test suite pools::`.
//!
//! The tests run side by side in one process. One that reads or changes process-wide state runs
//! inside [`common::alone`], which gives it a process of its own. Such state includes the bytes
//! that are allocated, the crate's settings, and every object made by `Retained::tracked`.

#[cfg(all(feature = "biased", target_os = "linux"))]
mod biased_pass;
#[cfg(feature = "collect")]
mod collect;
mod common;
mod counts;
#[cfg(feature = "diagnostics")]
mod diagnostics;
mod heap;
mod interop;
mod interpreter;
mod pools;
mod process;
mod reclaimer;
mod slots;
mod twins;

// Its `PartialEq` impls for numbers affect type inference. This makes that so under every feature.
use serde_json as _;

#[global_allocator]
static ALLOCATOR: common::allocator::Checking = common::allocator::Checking;
