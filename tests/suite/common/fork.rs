//! Running part of a test in a forked child. Use it inside [`alone`](super::alone).

use std::panic::{self, AssertUnwindSafe};

/// Returns the child's id in the parent, and `None` in the child, which has ten seconds to live.
pub fn fork() -> Option<libc::pid_t> {
    // SAFETY: the children use only the crate and the system's allocator, which both allow it.
    let child = unsafe { libc::fork() };
    assert!(child >= 0);
    if child == 0 {
        // SAFETY: it has no preconditions.
        unsafe { libc::alarm(10) };
    }
    (child != 0).then_some(child)
}

/// In the child, runs `work` and exits. In the parent, waits and checks that `work` returned.
#[track_caller]
pub fn join(forked: Option<libc::pid_t>, work: impl FnOnce()) {
    let Some(child) = forked else {
        let failed = panic::catch_unwind(AssertUnwindSafe(work)).is_err();
        // SAFETY: it has no preconditions.
        unsafe { libc::_exit(failed.into()) };
    };
    let mut status = 0;
    // SAFETY: `status` is writable.
    assert_eq!(unsafe { libc::waitpid(child, &mut status, 0) }, child);
    assert_eq!(status, 0, "the child hung, crashed or panicked");
}

/// Forks, and checks that `work` returns in the child.
#[track_caller]
pub fn in_forked_child(work: impl FnOnce()) {
    join(fork(), work);
}
