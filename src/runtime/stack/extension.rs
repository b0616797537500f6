//! A mapped stack that deep drops continue on.

use std::panic::{self, AssertUnwindSafe};

use corosensei::stack::{DefaultStack, Stack};

use super::sanitizer;
use super::window::Window;

pub(super) struct Extension {
    stack: DefaultStack,
    window_len: usize,
    reserve: usize,
}

impl Extension {
    /// Returns `None` if the system refuses the mapping.
    pub(super) fn new(window_len: usize, reserve: usize) -> Option<Self> {
        // A multiple of every page size, and far enough from overflow to add a guard page to.
        let len = window_len.checked_add(reserve)?;
        let len = len.checked_next_multiple_of(64 << 10)?;
        isize::try_from(len).ok()?;
        let stack = DefaultStack::new(len).ok()?;
        Some(Self {
            stack,
            window_len,
            reserve,
        })
    }

    pub(super) fn reserve(&self) -> usize {
        self.reserve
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

    /// Gives back the memory below the top `resident` bytes, a multiple of the page size. Returns
    /// false if only unmapping can do that.
    pub(super) fn trim_to(&mut self, resident: usize) -> bool {
        let Window { top, limit, .. } = self.window();
        let end = top.saturating_sub(resident).max(limit);
        cfg_select! {
            windows => {
                // Windows records how far down a stack has been used.
                self.stack.teb_fields().StackLimit >= end
            }
            _ => {
                let advice = cfg_select! {
                    any(target_vendor = "apple", target_os = "freebsd") => libc::MADV_FREE,
                    _ => libc::MADV_DONTNEED,
                };
                let start = std::ptr::with_exposed_provenance_mut(limit);
                // SAFETY: the range is within the mapping, which this value owns. Nothing is
                // running on it, since `run` borrows the value.
                unsafe { libc::madvise(start, end - limit, advice) == 0 }
            }
        }
    }
}
