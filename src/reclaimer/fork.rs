//! What a reclaimer needs in order to go on in a forked child, which has none of its threads.

use crate::runtime::process::Fork;
use crate::runtime::sync::atomic::AtomicUsize;
use crate::runtime::sync::atomic::Ordering::Relaxed;
use crate::runtime::sync::{Mutex, global};
use crate::runtime::thread;

/// One copy of the crate's view of `fork`. A reclaimer keeps to that of the copy that made it.
pub(super) struct Forks {
    generation: AtomicUsize,
    lock: Mutex<()>,
}

global! {
    static FORKS: Forks = Forks {
        generation: AtomicUsize::new(0),
        lock: Mutex::new(()),
    };
}

impl Forks {
    pub(super) fn watch() -> &'static Self {
        // The first thread to get a state registers the handlers.
        thread::with(|_| ());
        &FORKS
    }

    /// It differs between a process and each of its ancestors.
    #[inline]
    pub(super) fn generation(&self) -> usize {
        // Relaxed: it changes only while the process has one thread.
        self.generation.load(Relaxed)
    }

    /// Runs `work`, which must be brief and run no users' code, with no `fork` in its middle.
    pub(super) fn exclude<R>(&self, work: impl FnOnce() -> R) -> R {
        let _locked = self.lock.lock();
        work()
    }
}

/// # Safety
///
/// Each `Parent` or `Child` call follows one `Prepare` call on the same thread.
pub(crate) unsafe fn at_fork(moment: Fork) {
    if moment == Fork::Child {
        FORKS.generation.fetch_add(1, Relaxed);
    }
    // SAFETY: the caller pairs the calls.
    unsafe { FORKS.lock.at_fork(moment) };
}
