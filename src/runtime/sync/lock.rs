//! The lock that guards the crate's global state.

use std::time::Duration;

use parking_lot::MutexGuard;

use crate::runtime::process::Fork;

/// parking_lot's mutex, waited for by polling.
///
/// A waiter never parks. parking_lot's table of parked threads belongs to one copy of that crate,
/// so a plugin's copy could not wake the host's waiters, and after `fork` the table lists threads
/// that are not there. So keep the critical sections short.
pub(crate) struct Mutex<T>(parking_lot::Mutex<T>);

impl<T> Mutex<T> {
    pub(crate) const fn new(value: T) -> Self {
        Self(parking_lot::Mutex::new(value))
    }

    #[inline]
    pub(crate) fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        self.0.try_lock()
    }

    #[inline]
    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        self.try_lock().unwrap_or_else(|| self.wait())
    }

    #[cold]
    fn wait(&self) -> MutexGuard<'_, T> {
        let mut backoff = Backoff::default();
        loop {
            backoff.wait();
            if let Some(guard) = self.try_lock() {
                return guard;
            }
        }
    }

    /// Keeps the lock locked across a `fork`, so that the child finds its data whole.
    ///
    /// # Safety
    ///
    /// Each `Parent` or `Child` call follows one `Prepare` call on the same thread.
    pub(crate) unsafe fn at_fork(&self, moment: Fork) {
        match moment {
            Fork::Prepare => std::mem::forget(self.lock()),
            // SAFETY: `Prepare` locked it and forgot the guard. No thread is parked on it, so
            // unlocking cannot hand it to one that the child lacks.
            Fork::Parent | Fork::Child => unsafe { self.0.force_unlock(Default::default()) },
        }
    }
}

/// Waits for another thread: by spinning, then by yielding, then by sleeping, which lets a thread
/// of lower priority run.
#[derive(Default)]
pub(crate) struct Backoff {
    rounds: u32,
}

impl Backoff {
    pub(crate) fn wait(&mut self) {
        match self.rounds {
            0..6 => (0..1 << self.rounds).for_each(|_| std::hint::spin_loop()),
            6..40 => std::thread::yield_now(),
            _ => std::thread::sleep(Duration::from_micros(50)),
        }
        self.rounds = self.rounds.saturating_add(1);
    }
}
