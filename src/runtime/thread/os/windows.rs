//! Storage in a TLS index, with TLS callbacks to report a thread's end.
//!
//! The loader calls the callbacks in the order of their sections' names. std's is in `.CRT$XLB`:
//! it destroys Rust's thread-locals, and after it `std::thread::current` panics. Objects'
//! destructors may call that, so the exit routine runs:
//!
//! 1. just before std's callback;
//! 2. among std's destructors, for a state that one of those made;
//! 3. just after std's callback, for a state that is left even then.
//!
//! The callbacks ignore the end of the process, so nothing runs inside `process::exit`.

use std::ffi::c_void;
use std::ptr::NonNull;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

use windows_sys::Win32::System::Threading::{
    TLS_OUT_OF_INDEXES, TlsAlloc, TlsFree, TlsGetValue, TlsSetValue,
};

use crate::runtime::thread::{Local, Phase, detach};

const DLL_THREAD_DETACH: u32 = 3;

type Callback = unsafe extern "system" fn(*mut c_void, u32, *mut c_void);

#[used]
#[unsafe(link_section = ".CRT$XLAZ")]
static BEFORE_STD: Callback = on_event;

#[used]
#[unsafe(link_section = ".CRT$XLBZ")]
static AFTER_STD: Callback = on_event;

/// # Safety
///
/// Only the loader calls it.
unsafe extern "system" fn on_event(_: *mut c_void, event: u32, _: *mut c_void) {
    if event == DLL_THREAD_DETACH {
        // SAFETY: the thread's own code has finished.
        unsafe { detach(Local::exit) };
    }
}

/// Runs the exit routine when std drops it.
struct AmongStd;

impl Drop for AmongStd {
    fn drop(&mut self) {
        // SAFETY: std runs its destructors one at a time, after the thread's own code.
        unsafe { detach(Local::exit) };
    }
}

fn index() -> u32 {
    static INDEX: AtomicU32 = AtomicU32::new(TLS_OUT_OF_INDEXES);
    // Acquire pairs with the exchange below.
    let known = INDEX.load(Acquire);
    if known != TLS_OUT_OF_INDEXES {
        return known;
    }
    // SAFETY: it has no preconditions.
    let new = unsafe { TlsAlloc() };
    assert_ne!(new, TLS_OUT_OF_INDEXES, "the process has no TLS index left");
    match INDEX.compare_exchange(known, new, AcqRel, Acquire) {
        Ok(_) => new,
        Err(winner) => {
            // SAFETY: no other thread has seen `new`.
            unsafe { TlsFree(new) };
            winner
        }
    }
}

/// # Safety
///
/// If `phase` has a box, the thread's exit may free it.
unsafe fn store(phase: Phase) {
    // SAFETY: the index is allocated and is never freed.
    let stored = unsafe { TlsSetValue(index(), phase.to_word()) };
    assert_ne!(stored, 0, "no memory for thread-specific storage");
}

pub(in crate::runtime::thread) fn phase() -> Phase {
    // SAFETY: the index is allocated and is never freed.
    Phase::from_word(unsafe { TlsGetValue(index()) })
}

/// # Safety
///
/// `local` is a box that the thread's exit may free, and the thread is not attached.
pub(in crate::runtime::thread) unsafe fn adopt(local: NonNull<Local>) {
    std::thread_local!(static AMONG_STD: AmongStd = const { AmongStd });
    unsafe extern "C" {
        /// The C runtime's directory of TLS callbacks.
        static _tls_used: u8;
    }
    // The linker keeps the callbacks only if code refers to them and to their directory.
    std::hint::black_box((&raw const _tls_used, &BEFORE_STD, &AFTER_STD));

    if phase() == Phase::Ended {
        // If std has destroyed it already, `AFTER_STD` is still to come.
        _ = AMONG_STD.try_with(|_| ());
    }
    // SAFETY: the caller hands the box over to the thread's exit.
    unsafe { store(Phase::Attached(local)) };
}

pub(in crate::runtime::thread) fn end() {
    // SAFETY: this phase has no box.
    unsafe { store(Phase::Ended) };
}

/// The exit routine runs before std's destructors, so none is ahead of it.
pub(in crate::runtime::thread) fn in_destructor() -> bool {
    false
}
