//! The lock of every table in this folder, which `fork` never copies while it is locked.
//!
//! Leak checks come and go, and `backtrace` has locks of its own, so `fork` cannot take each lock
//! by name. Instead a thread locks one of a few *gates* first, and `fork` locks all the gates.

use crate::runtime::process::Fork;
use crate::runtime::sync::Mutex;

use super::thread::{self, SHARDS};

#[repr(align(64))]
struct Gate(Mutex<()>);

static GATES: [Gate; SHARDS] = [const { Gate(Mutex::new(())) }; SHARDS];

/// Runs `work`, and makes any `fork` wait for it.
///
/// It does not nest, and `work` must not wait for any other lock that `fork` takes. So `work` runs
/// no users' code, and neither makes nor frees an object.
pub(super) fn without_fork<R>(work: impl FnOnce() -> R) -> R {
    let _gate = GATES[thread::shard()].0.lock();
    work()
}

/// A mutex that is locked only inside [`without_fork`].
pub(super) struct Lock<T>(Mutex<T>);

impl<T> Lock<T> {
    pub(super) const fn new(value: T) -> Self {
        Self(Mutex::new(value))
    }

    pub(super) fn with<R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        without_fork(|| work(&mut self.0.lock()))
    }
}

/// # Safety
///
/// Each `Parent` or `Child` call follows one `Prepare` call on the same thread.
pub(crate) unsafe fn at_fork(moment: Fork) {
    for gate in &GATES {
        // SAFETY: the caller pairs the calls, and each of them reaches every gate.
        unsafe { gate.0.at_fork(moment) };
    }
}
