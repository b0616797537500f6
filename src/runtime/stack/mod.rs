//! Room on the call stack for destructors, however deeply they nest: a segmented stack.
//!
//! Drops still nest as they are written, so their order is kept and so is everything they borrow.
//!
//! - A *window* is a part of a stack in which destructors may start. The outermost destructor opens
//!   a small one where it finds itself.
//! - An *extension* is a stack that the crate maps. A destructor that would start outside every
//!   window runs on a new one.
//! - The *reserve* is the part of an extension below its window. It is as large as the thread's
//!   own stack, so any destructor that fits there fits here. Unused, it costs only address space.
//!
//! ```text
//! caller's stack      extension          extension
//! +-----------+   +->+-----------+   +->+-----------+
//! | caller    |   |  | window    |   |  | window,   |
//! +-----------+   |  +-----------+---+  | doubled   |
//! | window    |   |  | reserve   |      +-----------+--> ...
//! +-----------+---+  +-----------+      | reserve   |
//! |           |                         +-----------+
//! ```

use std::cell::Cell;

use crate::runtime::sync::local;
use crate::runtime::{nounwind, thread};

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
        mod bounds;
        mod cache;
        mod extension;
        mod sanitizer;
        mod window;
        pub(crate) use cache::clear as unload;
        pub(crate) use window::WindowSet;
    }
    _ => {
        /// Where stacks cannot be switched, the whole stack is one window.
        pub(crate) struct WindowSet;

        impl WindowSet {
            pub(crate) const fn new() -> Self {
                Self
            }

            fn contain(&self, _: usize) -> bool {
                true
            }

            fn run_in_new(_: usize, work: &mut dyn FnMut()) {
                work();
            }

            fn go_idle(&self) {}
        }

        pub(crate) fn unload() {}
    }
}

/// The size of the outermost window: how much of the caller's stack a chain of drops may take.
const FIRST_WINDOW: usize = 16 << 10;

/// The lowest bit of `FLOOR`. It is set while the thread has a spare extension to hand on.
const HAS_SPARE: usize = 1;

local! {
    /// The lowest address of the outermost window, or 0 if no destructor is running.
    ///
    /// It is not in the thread's state because every destructor reads it, and the extra load shows.
    /// It owns nothing, and is 0 whenever std might reset it.
    static FLOOR: Cell<usize> = Cell::new(0);
}

/// Whether a destructor is running already, and another may start here, in its window.
#[inline(always)]
pub(crate) fn has_room() -> bool {
    stack_pointer().wrapping_sub(FLOOR.with(Cell::get)) <= FIRST_WINDOW
}

/// Runs `work`, which runs destructors, where there is stack for it.
#[inline(always)]
pub(crate) fn with_room(work: impl FnOnce()) {
    /// Closes the outermost window, if this call opened it.
    struct Close(bool);
    impl Drop for Close {
        #[inline(always)]
        fn drop(&mut self) {
            if self.0 && FLOOR.with(|floor| floor.replace(0)) & HAS_SPARE != 0 {
                go_idle();
            }
        }
    }

    let here = stack_pointer();
    let outermost = FLOOR.with(Cell::get) == 0;
    if outermost {
        FLOOR.with(|floor| floor.set(here.wrapping_sub(FIRST_WINDOW)));
    } else if !has_room() && !in_further_window(here) {
        // Either the window is used up, or a destructor has switched to a coroutine's stack.
        return in_new_window(here, work);
    }
    let _close = Close(outermost);
    work();
}

/// Whether a release or a drain is running a destructor on this thread.
#[cfg(feature = "collect")]
pub(crate) fn in_destructor() -> bool {
    FLOOR.with(Cell::get) != 0
}

nounwind! {
    #[cold]
    #[inline(never)]
    fn go_idle() {
        thread::with(|local| local.stack.go_idle());
    }
}

nounwind! {
    #[cold]
    #[inline(never)]
    fn in_further_window(here: usize) -> bool {
        thread::with(|local| local.stack.contain(here))
    }
}

#[cold]
#[inline(never)]
fn in_new_window(here: usize, work: impl FnOnce()) {
    let mut work = Some(work);
    WindowSet::run_in_new(here, &mut || work.take().expect("it runs once")());
}

/// It is even, which leaves `HAS_SPARE` clear.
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
            let local = 0_usize;
            (&raw const local).addr()
        }
    }
}
