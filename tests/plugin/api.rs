//! What the library and its host agree on.

use autorelease::{Retained, Slot};

pub type Value = [usize; 3];
pub type Reader<'a> = &'a mut dyn FnMut(&Value);

/// What the library does, each with its own copy of the crate.
#[derive(Clone, Copy)]
pub struct Api {
    pub make: fn(usize) -> Retained<Value>,
    /// Enables biased counts and makes a biased object. It needs the `biased` feature.
    pub make_biased: fn(usize) -> Retained<Value>,
    pub release: fn(Retained<Value>),
    pub drop: fn(Retained<Value>),
    pub make_slot: fn(usize) -> Slot<Value>,
    pub write: fn(&Slot<Value>, usize),
    /// Reads the slot, and lends what it read to the closure.
    pub read: fn(&Slot<Value>, Reader<'_>),
    /// Uses the heap, a pool, a slot and a stack extension, and keeps nothing.
    pub work: fn(),
    /// Autoreleases the object into a pool that only the thread's end drains.
    pub release_at_thread_exit: fn(Retained<Value>),
}
