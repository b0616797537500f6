//! A tracked object's mark: what a scan by the cycle collector and the other threads tell each
//! other about it. Only the scan writes the state.
//!
//! ```text
//!               .------------ pinned -------------.
//! unmarked <--> candidate <--> sealed --> condemned --> dying --> unmarked
//!                   '-- if it has no Weak --^
//! ```
//!
//! | State | Last release | Upgrade | Meaning |
//! | --- | --- | --- | --- |
//! | candidate | waits | succeeds | The scan may be reading the value. |
//! | sealed | waits | waits | It looks like garbage, and the scan is checking for upgrades. |
//! | condemned | waits | fails | It is garbage, and the scan is emptying its cells. |
//! | dying | proceeds | fails | The garbage's destructors are running. |
//!
//! A scan adds no reference. It marks the object, passes a `SeqCst` fence, and reads the count.
//! Other threads change the count or a slot, pass such a fence, and read the state. So the scan
//! sees the change, or else the thread sees the mark:
//!
//! - A thread that has gained a way to the object then reports the use. This is the *barrier*.
//! - A thread that has released the last reference then waits before it drops the value.

use std::sync::atomic::AtomicBool;

use crate::runtime::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use crate::runtime::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, fence};
use crate::runtime::sync::{Backoff, MODEL};

const UNMARKED: u8 = 0;
#[cfg(feature = "collect")]
const DYING: u8 = 1;
const CANDIDATE: u8 = 2;
const SEALED: u8 = 3;
#[cfg(feature = "collect")]
const CONDEMNED: u8 = 4;

#[cfg(feature = "collect")]
const NO_REPORT: u8 = 0;
/// The barrier has run since the object was marked.
const USED: u8 = 1;
/// A thread that could not wait has released the last reference, and left the value to be dropped.
const RELEASED: u8 = 2;

#[derive(Default)]
#[repr(align(8))]
pub(crate) struct Mark {
    state: AtomicU8,
    /// What other threads have to tell the scan.
    report: AtomicU8,
    /// How many upgrades are under way.
    upgrades: AtomicU16,
    /// Its position in the last scan that included it. A scan checks it before trusting it.
    /// While the object is dying, it is the number of handles that the collection has adopted.
    #[cfg_attr(not(feature = "collect"), expect(dead_code))]
    index: AtomicU32,
}

/// A `SeqCst` fence that follows a read-modify-write. On x86 that instruction is one already.
#[inline(always)]
fn fence_after_update() {
    if cfg!(any(target_arch = "x86", target_arch = "x86_64")) && !MODEL && !cfg!(miri) {
        std::sync::atomic::compiler_fence(SeqCst);
    } else {
        fence(SeqCst);
    }
}

/// The side of the threads that use the object.
impl Mark {
    /// Whether a scan may be reading the value.
    #[inline(always)]
    pub(super) fn is_pinned(&self) -> bool {
        // Acquires the cleared report from `make_candidate`, or the scan's reads from `unpin`.
        self.state.load(Acquire) >= CANDIDATE
    }

    /// The barrier. Call it after the read-modify-write that retained the object, protected it
    /// with a hazard pointer, or took it out of a slot.
    #[inline]
    pub(super) fn barrier(&self) {
        // Pairs with the fence that follows `make_candidate`.
        fence_after_update();
        if self.is_pinned() {
            // Relaxed: a use matters only if the thread has since given up the way by which it
            // came, and the scan has then acquired that count, lock or slot.
            self.report.store(USED, Relaxed);
        }
    }

    /// Runs `upgrade` unless the object is garbage. A scan that overlaps the call keeps the object.
    pub(crate) fn admit(&self, upgrade: impl FnOnce() -> bool) -> bool {
        let Some(state) = self.begin_upgrade() else {
            return false;
        };
        let upgraded = matches!(state, UNMARKED | CANDIDATE) && upgrade();
        if upgraded {
            self.barrier();
        }
        self.end_upgrade();
        upgraded
    }

    /// Counts an upgrade as under way at a time when the object is not sealed, and returns the
    /// state. It gives up on a seal that will never end.
    fn begin_upgrade(&self) -> Option<u8> {
        let mut backoff = Backoff::default();
        loop {
            let add = |upgrades: u16| upgrades.checked_add(1);
            if self.upgrades.try_update(Relaxed, Relaxed, add).is_ok() {
                // Pairs with the fence that follows `seal`.
                fence_after_update();
                match self.state.load(Relaxed) {
                    SEALED => self.end_upgrade(),
                    state => return Some(state),
                }
            }
            // A scan runs no user's code while it has a seal, so even a scanning thread may wait.
            backoff.wait();
            while self.state.load(Relaxed) == SEALED {
                if scans_are_lost() {
                    return None;
                }
                backoff.wait();
            }
        }
    }

    fn end_upgrade(&self) {
        // Releases the new count and the report to `was_used`.
        self.upgrades.fetch_sub(1, Release);
    }

    /// Call it after the read-modify-write that released the last strong reference. It returns
    /// whether the value is the caller's to drop: if the thread may not wait, the scan drops it.
    #[inline]
    pub(super) fn after_last_release(&self, may_wait: impl FnOnce() -> bool) -> bool {
        // Pairs with the fence that follows `make_candidate`.
        fence_after_update();
        !self.is_pinned() || self.wait_for_scan(may_wait())
    }

    #[cold]
    fn wait_for_scan(&self, may_wait: bool) -> bool {
        if !may_wait {
            // Releases the value to `unpin`.
            self.report.store(RELEASED, Release);
            return false;
        }
        let mut backoff = Backoff::default();
        while self.is_pinned() {
            backoff.wait();
        }
        true
    }
}

/// See [`Mark::forget_scans`].
static SCANS_ARE_LOST: AtomicBool = AtomicBool::new(false);

pub(super) fn scans_are_lost() -> bool {
    // Relaxed: it is set before the process has a second thread.
    SCANS_ARE_LOST.load(Relaxed)
}

/// The scan's side. Only the collection that owns the object's entry changes the state.
#[cfg(feature = "collect")]
impl Mark {
    /// Pins the object. A `SeqCst` fence must follow, before the scan reads the count.
    ///
    /// # Safety
    ///
    /// The caller owns the object's entry, and has not sealed or condemned it.
    #[inline]
    pub(crate) unsafe fn make_candidate(&self) {
        if self.report.load(Relaxed) == USED {
            let _ = (self.report).compare_exchange(USED, NO_REPORT, Relaxed, Relaxed);
        }
        // Releases the cleared report to `is_pinned`, so that no new one is erased.
        self.state.store(CANDIDATE, Release);
    }

    #[inline]
    pub(crate) fn is_candidate(&self) -> bool {
        self.state.load(Relaxed) == CANDIDATE
    }

    /// Keeps upgrades out of a candidate. A `SeqCst` fence must follow, before [`Mark::was_used`].
    #[inline]
    pub(crate) fn seal(&self) {
        self.state.store(SEALED, Release);
    }

    /// Whether a thread has gained a way to the object since it was marked, or may yet.
    #[inline]
    pub(crate) fn was_used(&self) -> bool {
        // Acquires the report from `end_upgrade`.
        self.upgrades.load(Acquire) != 0 || self.report.load(Relaxed) != NO_REPORT
    }

    /// Ends the seal, if there is one. The object stays pinned.
    #[inline]
    pub(crate) fn unseal(&self) {
        if self.state.load(Relaxed) == SEALED {
            self.state.store(CANDIDATE, Release);
        }
    }

    #[inline]
    pub(crate) fn condemn(&self) {
        self.state.store(CONDEMNED, Release);
    }

    #[inline]
    pub(crate) fn is_condemned(&self) -> bool {
        self.state.load(Relaxed) == CONDEMNED
    }

    /// Ends the scan's use of the value. Returns whether the caller has been left to drop it.
    ///
    /// # Safety
    ///
    /// The caller owns the object's entry, and no longer borrows the value through it.
    #[inline]
    pub(crate) unsafe fn unpin(&self) -> bool {
        let condemned = self.is_condemned();
        // Releases the scan's reads of the value to `is_pinned`.
        (self.state).store(if condemned { DYING } else { UNMARKED }, Release);
        // Acquires the value from `wait_for_scan`.
        let released = self.report.load(Acquire) == RELEASED;
        if released {
            self.report.store(NO_REPORT, Relaxed);
        }
        released
    }

    /// Lets a dying object that has outlived the destructors upgrade again.
    #[inline]
    pub(crate) fn unmark(&self) {
        // A failed exchange needs no order, and a successful one continues `unpin`'s release.
        let _ = (self.state).compare_exchange(DYING, UNMARKED, Relaxed, Relaxed);
    }

    #[inline]
    pub(crate) fn index(&self) -> usize {
        self.index.load(Relaxed) as usize
    }

    #[inline]
    pub(crate) fn set_index(&self, index: u32) {
        self.index.store(index, Relaxed);
    }

    /// Stops every thread from waiting for a scan, in a forked child that has inherited the marks
    /// of a scan that will never end.
    pub(crate) fn forget_scans() {
        SCANS_ARE_LOST.store(true, Relaxed);
    }
}
