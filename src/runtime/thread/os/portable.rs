//! Storage in a Rust thread-local: for WebAssembly, other small targets and the loom models.

use std::cell::Cell;
use std::ptr::NonNull;

use crate::runtime::sync::local;
use crate::runtime::thread::{Local, Phase, detach};

local! {
    static PHASE: Cell<Phase> = Cell::new(Phase::Unattached);
}

/// Runs the exit routine when std drops it.
struct Exit;

impl Drop for Exit {
    fn drop(&mut self) {
        // SAFETY: std destroys thread-locals after the thread's own code has returned.
        unsafe { detach(Local::exit) };
    }
}

pub(in crate::runtime::thread) fn phase() -> Phase {
    PHASE.with(Cell::get)
}

/// # Safety
///
/// `local` is a box that the thread's exit may free, and the thread is not attached.
pub(in crate::runtime::thread) unsafe fn adopt(local: NonNull<Local>) {
    std::thread_local!(static EXIT: Exit = const { Exit });
    PHASE.with(|phase| phase.set(Phase::Attached(local)));
    // loom hides thread-locals from destructors, so the models end their threads themselves.
    if !cfg!(autorelease_loom) {
        // This fails after the exit routine, and then nothing is left that could free the state.
        _ = EXIT.try_with(|_| ());
    }
}

pub(in crate::runtime::thread) fn end() {
    PHASE.with(|phase| phase.set(Phase::Ended));
}

/// The exit routine is itself one of std's destructors, and nothing tells of earlier ones.
pub(in crate::runtime::thread) fn in_destructor() -> bool {
    false
}
