//! The system's thread-specific storage, under loom. The models end their threads themselves.

use std::cell::Cell;
use std::ptr::NonNull;

use super::Local;

loom::thread_local!(static OWNED: Cell<Option<NonNull<Local>>> = Cell::new(None));

pub(super) fn get() -> Option<NonNull<Local>> {
    OWNED.with(Cell::get)
}

/// # Safety
///
/// `local` is a box that the thread's exit may free.
pub(super) unsafe fn set(local: Option<NonNull<Local>>) {
    OWNED.with(|owned| owned.set(local));
}
