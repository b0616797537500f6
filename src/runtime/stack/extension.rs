//! A mapped stack that deep drops continue on.

use std::panic::{self, AssertUnwindSafe};

use corosensei::stack::{DefaultStack, Stack};

use super::sanitizer;
use super::window::Window;

pub(super) struct Extension {
    stack: DefaultStack,
    window_len: usize,
}

impl Extension {
    /// Returns `None` if the system refuses the mapping.
    pub(super) fn new(window_len: usize, reserve: usize) -> Option<Self> {
        // A multiple of every page size, and far enough from overflow to add a guard page to.
        let len = window_len.checked_add(reserve)?;
        let len = len.checked_next_multiple_of(64 << 10)?;
        isize::try_from(len).ok()?;
        let stack = DefaultStack::new(len).ok()?;
        Some(Self { stack, window_len })
    }

    pub(super) fn window(&self) -> Window {
        let (top, limit) = (self.stack.base().get(), self.stack.limit().get());
        let floor = top - self.window_len;
        Window { top, floor, limit }
    }

    /// Runs `work` on this stack. A panic carries on in the caller.
    pub(super) fn run(&mut self, work: &mut dyn FnMut()) {
        let Window { top, limit, .. } = self.window();
        let outcome = corosensei::on_stack(&mut self.stack, || {
            sanitizer::on_stack(limit..top, || panic::catch_unwind(AssertUnwindSafe(work)))
        });
        outcome.unwrap_or_else(|payload| panic::resume_unwind(payload));
    }

    /// Gives the memory back to the system, and keeps the mapping where the system allows that.
    pub(super) fn cleaned(self) -> Option<Self> {
        cfg_select! {
            any(target_os = "linux", target_os = "android") => {
                /// The top stays resident, so that a chain that only just needs it takes no faults.
                const KEPT: usize = 16 << 10;
                let Window { top, limit, .. } = self.window();
                let start = std::ptr::with_exposed_provenance_mut(limit);
                // With pages larger than `KEPT`, the length is rounded up to the whole stack.
                // SAFETY: the range is within the mapping, which this value owns. Nothing is
                // running on it, since `run` borrows the value.
                let error = unsafe { libc::madvise(start, top - limit - KEPT, libc::MADV_DONTNEED) };
                (error == 0).then_some(self)
            }
            _ => None,
        }
    }
}
