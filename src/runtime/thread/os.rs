//! The system's thread-specific storage, which owns each thread's state and reports its end.

use std::ptr::{self, NonNull};
use std::sync::LazyLock;

use super::Local;

static KEY: LazyLock<libc::pthread_key_t> = LazyLock::new(|| {
    unsafe extern "C" fn at_exit(local: *mut libc::c_void) {
        // SAFETY: the system passes the pointer that `set` stored, as the thread ends.
        unsafe { super::detach(NonNull::new_unchecked(local.cast())) };
    }
    let mut key = 0;
    // SAFETY: `key` is writable.
    assert_eq!(
        unsafe { libc::pthread_key_create(&mut key, Some(at_exit)) },
        0
    );
    key
});

pub(super) fn get() -> Option<NonNull<Local>> {
    // SAFETY: the key exists.
    NonNull::new(unsafe { libc::pthread_getspecific(*KEY) }.cast())
}

/// # Safety
///
/// `local` is a box that the thread's exit may free.
pub(super) unsafe fn set(local: Option<NonNull<Local>>) {
    let local = local.map_or(ptr::null_mut(), NonNull::as_ptr);
    // SAFETY: the key exists, and its destructor expects such a box.
    unsafe { libc::pthread_setspecific(*KEY, local.cast()) };
}
