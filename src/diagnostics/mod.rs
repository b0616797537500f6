#![doc = include_str!("../../docs/debugging.md")]

mod leaks;
mod live;
mod pools;
pub(crate) mod recording;
mod table;

pub use leaks::{Leak, LeakCheck, Leaks, assert_no_leaks, check_leaks};
pub use live::{Amount, LiveObjects, Usage, Zombies, live_objects};
pub use pools::{Entries, OpenPool, Pools, pools};

use crate::diagnostics::recording::zombies;

/// Turns zombies on or off, as `AUTORELEASE_ZOMBIES` does at the start.
///
/// While they are on, a dead object's memory is kept from reuse, and a [`raw`](crate::raw) call or
/// [`from_raw`](crate::Retained::from_raw) on it panics with its history. Turning them off frees
/// that memory.
#[doc(alias = "NSZombieEnabled")]
pub fn set_zombies(on: bool) {
    zombies::set(on);
}

/// Sets how many bytes zombies may take; 64 MiB at first. Past it the oldest are freed.
pub fn set_zombie_limit(bytes: usize) {
    zombies::set_limit(bytes);
}
