//! A pthread key that can be a `static`.

use std::ffi::c_void;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

pub(super) type Destructor = unsafe extern "C" fn(*mut c_void);

const NO_KEY: usize = usize::MAX;

/// A key that is created on first use, without a lock.
///
/// # Invariants
///
/// `key` is `NO_KEY`, or a live key with this `destructor`.
pub(super) struct Key {
    key: AtomicUsize,
    destructor: Destructor,
}

impl Key {
    pub(super) const fn new(destructor: Destructor) -> Self {
        let key = AtomicUsize::new(NO_KEY);
        Self { key, destructor }
    }

    /// Returns the key, creating it if no thread has yet.
    pub(super) fn create(&self) -> libc::pthread_key_t {
        // Acquire pairs with the exchange below.
        let known = self.key.load(Acquire);
        if known != NO_KEY {
            return known as _;
        }
        let mut new = 0;
        // SAFETY: `new` is writable, and `set` admits only values that the destructor expects.
        let error = unsafe { libc::pthread_key_create(&mut new, Some(self.destructor)) };
        assert_eq!(error, 0, "the process has no pthread key left");
        match self.key.compare_exchange(NO_KEY, new as _, AcqRel, Acquire) {
            Ok(_) => new,
            Err(winner) => {
                // SAFETY: no other thread has seen `new`.
                unsafe { libc::pthread_key_delete(new) };
                winner as _
            }
        }
    }

    pub(super) fn get(&self) -> *mut c_void {
        // SAFETY: the key is live, by the invariant.
        unsafe { libc::pthread_getspecific(self.create()) }
    }

    /// # Safety
    ///
    /// The destructor may be called with `value` when this thread ends.
    pub(super) unsafe fn set(&self, value: *mut c_void) {
        // SAFETY: the key is live, by the invariant.
        let error = unsafe { libc::pthread_setspecific(self.create(), value) };
        assert_eq!(error, 0, "no memory for thread-specific storage");
    }

    /// Gives the key back to the system, which calls no destructor for its values.
    ///
    /// # Safety
    ///
    /// No other thread is using the key.
    #[allow(dead_code, reason = "only glibc unloads the crate")]
    pub(super) unsafe fn delete(&self) {
        let key = self.key.swap(NO_KEY, AcqRel);
        if key != NO_KEY {
            // SAFETY: the key was live, and no thread can find it now.
            unsafe { libc::pthread_key_delete(key as _) };
        }
    }
}
