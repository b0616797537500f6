//! Room on the stack for destructors, however deeply they nest.
//!
//! The outermost destructor notes where on the stack it is. One that would start too far from
//! there goes on in a separate stack segment, and so on from segment to segment. Drops still
//! nest as they are written, so their order is kept and so is everything they borrow.

use std::cell::Cell;

use crate::runtime::sync::local;

cfg_select! {
    // Cargo.toml has the same list.
    all(
        not(any(miri, autorelease_loom)),
        any(
            all(any(unix, windows), target_arch = "x86_64"),
            all(unix, target_arch = "aarch64"),
            all(
                target_os = "linux",
                any(
                    target_arch = "x86",
                    target_arch = "arm",
                    target_arch = "riscv64",
                    target_arch = "loongarch64"
                )
            )
        )
    ) => {
        mod segment;
        use segment::{in_a_segment, on_new_segment};
    }
    _ => {
        fn in_a_segment(_: usize) -> bool {
            false
        }

        fn on_new_segment(work: &mut dyn FnMut()) {
            work();
        }
    }
}

/// How much of the caller's stack a chain of drops may take.
const CALLERS_SHARE: usize = 16 << 10;

local! {
    /// Where the outermost destructor's share of the stack ends, or 0 if none is running.
    static FLOOR: Cell<usize> = Cell::new(0);
}

/// Says that the caller is inside [`with_room`]. It is `pub` because a hidden method of `Object`
/// takes it; users can neither name nor make one.
#[derive(Debug)]
pub struct HasRoom(pub(crate) ());

/// Whether a destructor is running already, and another may start this close below it.
#[inline(always)]
pub(crate) fn has_room() -> bool {
    stack_pointer().wrapping_sub(FLOOR.with(Cell::get)) <= CALLERS_SHARE
}

/// Runs `work`, which runs destructors, where there is stack for it.
#[inline(always)]
pub(crate) fn with_room(work: impl FnOnce()) {
    struct Close(bool);
    impl Drop for Close {
        #[inline(always)]
        fn drop(&mut self) {
            if self.0 {
                FLOOR.with(|floor| floor.set(0));
            }
        }
    }

    let here = stack_pointer();
    let outermost = FLOOR.with(Cell::get) == 0;
    if outermost {
        FLOOR.with(|floor| floor.set(here.wrapping_sub(CALLERS_SHARE)));
    } else if !has_room() && !in_a_segment(here) {
        // Either the room is used up, or a destructor has switched to a coroutine's stack.
        return elsewhere(work);
    }
    let _close = Close(outermost);
    work();
}

/// Whether a release or a drain is running a destructor on this thread.
#[cfg(feature = "collect")]
pub(crate) fn in_destructor() -> bool {
    FLOOR.with(Cell::get) != 0
}

#[cold]
#[inline(never)]
fn elsewhere(work: impl FnOnce()) {
    let mut work = Some(work);
    on_new_segment(&mut || work.take().expect("it runs once")());
}

#[inline(always)]
fn stack_pointer() -> usize {
    // Where sanitizers run, ask the processor: AddressSanitizer moves locals off the stack.
    cfg_select! {
        all(not(miri), target_pointer_width = "64", any(target_arch = "x86_64", target_arch = "aarch64")) => {
            let pointer;
            // SAFETY: it copies one register to another.
            unsafe {
                std::arch::asm!(
                    #[cfg(target_arch = "x86_64")]
                    "mov {}, rsp",
                    #[cfg(target_arch = "aarch64")]
                    "mov {}, sp",
                    out(reg) pointer,
                    options(nomem, nostack, preserves_flags),
                );
            }
            pointer
        }
        _ => {
            let local = 0_u8;
            (&raw const local).addr()
        }
    }
}
