//! When a collection starts: on request, after a drain, and at the end of a thread.

use std::panic;
use std::time::Duration;

use super::collection::{self, Collection, Extent};
use super::generations::YOUNG;
use super::{Cycles, local, shared};
use crate::pool;
use crate::runtime::{stack, thread};

/// Frees the garbage cycles among the shared objects and this thread's local ones.
///
/// It waits for the collections that other threads have begun. Called from a destructor that a
/// collection is running on this thread, it does nothing: that garbage is left for the next one.
///
/// # Panics
///
/// With the first panic of a destructor, once all the rest have run.
pub fn now() -> Collection {
    unless_collecting(|| {
        let start = super::clock();
        let collection = collection::collect(Extent::Everything);
        let pause = start.map_or(Duration::ZERO, |start| start.elapsed());
        Collection {
            pause,
            ..collection
        }
    })
}

/// Finds the garbage cycles that [`now`] would, and describes them without freeing them.
#[must_use]
pub fn cycles() -> Cycles {
    unless_collecting(collection::describe)
}

/// Waits for the destructors of the garbage that other threads' collections have found.
#[cfg(feature = "diagnostics")]
pub(crate) fn wait() {
    unless_collecting(shared::wait);
}

/// Collects if that is due.
#[inline(always)]
pub(crate) fn after_drain() {
    #[cold]
    fn collect() {
        if !std::thread::panicking() && !stack::in_destructor() {
            unless_collecting(|| collection::collect(Extent::Due));
        }
    }
    // SAFETY: nothing is written, so the shared empty state will do, and the borrow ends here.
    let young = unsafe { thread::current_or_empty() }.collector.young.get();
    // One comparison serves for both, since the limit is a power of two.
    if young | shared::unclaimed() >= YOUNG {
        collect();
    }
}

/// Collects the local objects of a thread that is ending. Returns whether it ran destructors.
pub(super) fn at_thread_exit() -> bool {
    // A panic must not leave the exit routine.
    match panic::catch_unwind(|| unless_collecting(|| collection::collect(Extent::Local))) {
        Ok(collection) => collection.freed != 0,
        Err(payload) => {
            pool::discard(payload);
            true
        }
    }
}

/// Runs `work` unless this thread is collecting already.
fn unless_collecting<R: Default>(work: impl FnOnce() -> R) -> R {
    struct Finish;
    impl Drop for Finish {
        fn drop(&mut self) {
            local::with(|state| state.collecting.set(false));
        }
    }
    if local::with(|state| state.collecting.replace(true)) {
        return R::default();
    }
    let _finish = Finish;
    work()
}
