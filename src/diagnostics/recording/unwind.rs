//! Walking the call stack.

use std::ffi::c_void;

use super::lock::without_fork;

/// Calls `visit` with each return address, innermost first, until it returns false.
pub(super) fn each_return_address(mut visit: impl FnMut(*mut c_void) -> bool) {
    let visit = |frame: &backtrace::Frame| visit(frame.ip());
    // The unwinder takes locks of the C library's.
    without_fork(|| {
        if cfg!(unix) {
            // `backtrace`'s own lock would be left locked in a child that was forked while any
            // other user of that crate had it.
            // SAFETY: that lock is for Windows' dbghelp. The unwinder here is the one that panics
            // use, on any number of threads at once.
            unsafe { backtrace::trace_unsynchronized(visit) }
        } else {
            backtrace::trace(visit);
        }
    });
}
