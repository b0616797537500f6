//! Storage in a pthread key, whose destructor is the exit routine.
//!
//! Unlike a Rust thread-local's destructor, a key's does not run inside `exit`, and does run if
//! the key is first set from another key's destructor. The system goes over the keys in rounds,
//! oldest first, until all are null or four rounds have passed:
//!
//! | Round | The key's value | Its destructor |
//! | --- | --- | --- |
//! | 1 | `Attached` | runs the exit routine, and stores `Ended` for the destructors that follow |
//! | 2 | `Ended` | leaves it null, and lets go of the shared library |
//!
//! With key-based Rust thread-locals the key stays `Ended` for one round more.
//!
//! `std::thread::current` panics once std's own key has had its turn, and objects' destructors may
//! call it. So a load-time constructor makes our key, before std makes its own.

mod key;
#[cfg_attr(
    all(
        target_os = "linux",
        target_env = "gnu",
        not(any(miri, target_feature = "crt-static"))
    ),
    path = "glibc.rs"
)]
mod libc_specific;

use std::cell::Cell;
use std::ffi::c_void;
use std::hint::black_box;
use std::ptr::NonNull;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use key::Key;
pub(in crate::runtime::thread) use libc_specific::in_destructor;

use super::word::STILL_ENDED;
use crate::runtime::process::{self, Fork};
use crate::runtime::thread::{HAS_ENDED, Local, Phase, detach};

static PHASE: Key = Key::new(at_thread_exit);

/// The number in the section's name puts it ahead of constructors that have none.
#[used]
#[cfg_attr(
    target_vendor = "apple",
    unsafe(link_section = "__DATA,__mod_init_func")
)]
#[cfg_attr(
    not(any(target_vendor = "apple", target_os = "aix", target_os = "cygwin")),
    unsafe(link_section = ".init_array.00200")
)]
static CONSTRUCTOR: extern "C" fn() = set_up;

/// Runs at load time, or on first use if that comes earlier. It waits for nothing, so a `fork`
/// cannot catch it half done and leave the child waiting.
extern "C" fn set_up() {
    static STARTED: AtomicBool = AtomicBool::new(false);
    // Relaxed: it only picks the one caller that goes on, and publishes nothing.
    if STARTED.swap(true, Relaxed) {
        return;
    }
    PHASE.create();
    libc_specific::at_load();

    extern "C" fn prepare() {
        // SAFETY: `fork` follows this with one of the other two, on the same thread.
        unsafe { process::at_fork(Fork::Prepare) };
    }
    extern "C" fn parent() {
        // SAFETY: `fork` has called `prepare` on this thread.
        unsafe { process::at_fork(Fork::Parent) };
    }
    extern "C" fn child() {
        libc_specific::in_child();
        // SAFETY: `fork` has called `prepare` on the thread that this one is a copy of.
        unsafe { process::at_fork(Fork::Child) };
    }
    // `fork` prepares the newest handlers first, and `prepare` waits for threads that may be
    // allocating. So the global allocator must start, and register its handlers, before we do.
    drop(black_box(Box::new(0_u8)));
    // SAFETY: the handlers stay mapped: glibc drops them with the library, and elsewhere the
    // library stays loaded.
    #[cfg(not(target_os = "emscripten"))]
    unsafe {
        libc::pthread_atfork(Some(prepare), Some(parent), Some(child))
    };
}

/// # Safety
///
/// Only the system calls it, with the value that it has just taken out of `PHASE`.
unsafe extern "C" fn at_thread_exit(word: *mut c_void) {
    let has_ended = HAS_ENDED.with(Cell::get);
    let next = match Phase::from_word(word) {
        Phase::Attached(local) => {
            libc_specific::before_exit(local);
            // SAFETY: the word is the thread's state, put back so that objects' destructors find
            // it. The system runs key destructors one at a time, after the thread's own code.
            unsafe {
                PHASE.set(word);
                detach(Local::exit);
            }
            // After a later state, rounds are short: the sanitizers dismantle a thread in the fourth.
            (!has_ended).then(|| Phase::Ended.to_word())
        }
        // Where std has reset `HAS_ENDED`, only this key can tell another round's destructors.
        _ => (!has_ended && word != STILL_ENDED).then_some(STILL_ENDED),
    };
    // SAFETY: the destructor frees nothing for these words.
    unsafe { PHASE.set(next.unwrap_or(Phase::Unattached.to_word())) };
    if next.is_none() {
        libc_specific::after_last_round();
    }
}

pub(in crate::runtime::thread) fn phase() -> Phase {
    Phase::from_word(PHASE.get())
}

/// # Safety
///
/// `local` is a box that the thread's exit may free, and the thread is not attached.
pub(in crate::runtime::thread) unsafe fn adopt(local: NonNull<Local>) {
    // Going through the static keeps it in the link, even from a static library.
    black_box(&CONSTRUCTOR)();
    let first_use = phase() == Phase::Unattached;
    // SAFETY: the destructor takes this word for a box that it may free, as the caller allows.
    unsafe { PHASE.set(Phase::Attached(local).to_word()) };
    if first_use {
        libc_specific::at_first_use(local);
    }
}

pub(in crate::runtime::thread) fn end() {
    // SAFETY: the destructor frees nothing for this word.
    unsafe { PHASE.set(Phase::Ended.to_word()) };
}
