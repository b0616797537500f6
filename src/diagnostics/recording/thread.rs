//! What diagnostics keeps for each thread.
#![forbid(unsafe_code)]

use std::cell::{Cell, OnceCell, RefCell};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::death::Blame;
use super::scope::Scope;
use super::sites::SiteCache;
use crate::runtime::thread;

/// Threads are spread over this many counters and gates, so that they seldom share one.
pub(super) const SHARDS: usize = 8;

/// Diagnostics' field of [`thread::Local`]. It owns no object, so it needs no exit routine.
pub(crate) struct ThreadState {
    shard: OnceCell<usize>,
    pub(super) sites: OnceCell<Box<SiteCache>>,
    /// The leak check that is watching this thread.
    pub(super) scope: RefCell<Option<Arc<Scope>>>,
    /// The release that this thread is sending, if its line is known.
    pub(super) blame: Cell<Option<Blame>>,
}

impl ThreadState {
    pub(crate) const fn new() -> Self {
        Self {
            shard: OnceCell::new(),
            sites: OnceCell::new(),
            scope: RefCell::new(None),
            blame: Cell::new(None),
        }
    }
}

/// Lends this thread's state to `work`, which must not run users' code.
#[inline]
pub(super) fn with<R>(work: impl FnOnce(&ThreadState) -> R) -> R {
    thread::with(|local| work(&local.diagnostics))
}

/// This thread's number below [`SHARDS`].
#[inline]
pub(super) fn shard() -> usize {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    // Relaxed: any number will do.
    let next = || NEXT.fetch_add(1, Ordering::Relaxed) % SHARDS;
    with(|state| *state.shard.get_or_init(next))
}
