//! What `glibc.rs` does, for every other C library.
//!
//! Here a shared library that contains the crate stays loaded for good, so its key's destructor
//! and its `fork` handlers never dangle. musl and Apple's systems never unload one anyway.

use std::ptr::NonNull;

use crate::runtime::thread::{self, Local};

pub(super) fn at_load() {
    #[cfg(all(
        not(miri),
        any(
            target_os = "android",
            target_os = "dragonfly",
            target_os = "freebsd",
            target_os = "illumos",
            target_os = "netbsd",
            target_os = "openbsd",
            target_os = "solaris",
        )
    ))]
    // SAFETY: all zeros is a valid `Dl_info`, and `dladdr` fills in a C string if it succeeds.
    // `RTLD_NOLOAD` only counts a reference to a library that is loaded already.
    unsafe {
        let mut library: libc::Dl_info = std::mem::zeroed();
        if libc::dladdr(at_load as *const _, &mut library) != 0 {
            libc::dlopen(library.dli_fname, libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        }
    }
}

/// Some systems destroy Rust's thread-locals before any key, newest first. This one tells those
/// that are older that the thread is ending.
pub(super) fn at_first_use(_: NonNull<Local>) {
    struct Herald;
    impl Drop for Herald {
        fn drop(&mut self) {
            thread::with(|local| local.exiting.set(true));
        }
    }
    std::thread_local!(static HERALD: Herald = const { Herald });
    if cfg!(any(target_vendor = "apple", target_env = "gnu")) {
        _ = HERALD.try_with(|_| ());
    }
}

pub(super) fn before_exit(_: NonNull<Local>) {}

pub(super) fn after_last_round() {}

pub(super) fn in_child() {}

/// `Herald` has said so already, where it can be known.
pub(in crate::runtime::thread) fn in_destructor() -> bool {
    false
}
