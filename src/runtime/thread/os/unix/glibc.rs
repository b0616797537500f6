//! Unloading a shared library that contains the crate, under glibc.
//!
//! A thread that has used the library will run the exit routine, so the library must stay mapped
//! until then. The thread *pins* it, by taking a reference of its own with `dlopen`. It cannot let
//! go from the library's code, which might vanish under it. So it leaves that to a second key,
//! whose destructor is the C library's `dlclose` itself.
//!
//! The main thread usually ends with the process, so it takes no pin. Whichever thread unloads the
//! library frees the main thread's state.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::{self, NonNull};
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::key::{Destructor, Key};
use super::{PHASE, phase};
use crate::runtime::process;
use crate::runtime::thread::{Local, Phase, detach};

// Stores to these three are Release, and pair with the Acquire loads.

/// The loader's name for the library, or null if the crate is part of the executable.
static NAME: AtomicPtr<c_char> = AtomicPtr::new(ptr::null_mut());
/// What `dlopen` returns for the library, which is the same every time. Null before the first pin.
static HANDLE: AtomicPtr<c_void> = AtomicPtr::new(ptr::null_mut());
/// The main thread's state, or null.
static UNPINNED: AtomicPtr<Local> = AtomicPtr::new(ptr::null_mut());

// SAFETY: the types differ only in the result, which comes back in a register and is ignored.
static UNPIN: Key = Key::new(unsafe {
    std::mem::transmute::<unsafe extern "C" fn(*mut c_void) -> c_int, Destructor>(libc::dlclose)
});

/// The number in the section's name puts it after the library's other destructors.
#[used]
#[unsafe(link_section = ".fini_array.00200")]
static DESTRUCTOR: unsafe extern "C" fn() = at_unload;

pub(super) fn at_load() {
    // A reference keeps it in the link, even from a static library.
    std::hint::black_box(&DESTRUCTOR);
    // SAFETY: it has no preconditions.
    let entry_point = unsafe { libc::getauxval(libc::AT_ENTRY) };
    let executable = locate(ptr::without_provenance(entry_point as usize));
    let ours = locate((&raw const NAME).cast());
    if ours.dli_fbase != executable.dli_fbase {
        NAME.store(ours.dli_fname.cast_mut(), Release);
        UNPIN.create();
    }
}

fn pin() {
    let name = NAME.load(Acquire);
    if name.is_null() {
        return;
    }
    // SAFETY: the loader keeps the name for as long as the library. `RTLD_NOLOAD` only counts a
    // reference to a library that is loaded already.
    let handle = unsafe { libc::dlopen(name, libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
    assert!(!handle.is_null(), "cannot keep this library loaded");
    HANDLE.store(handle, Release);
}

pub(super) fn at_first_use(local: NonNull<Local>) {
    // SAFETY: neither call has preconditions.
    let is_main = || unsafe { libc::syscall(libc::SYS_gettid) == libc::getpid() as libc::c_long };
    if !NAME.load(Acquire).is_null() && is_main() {
        UNPINNED.store(local.as_ptr(), Release);
    } else {
        pin();
    }
}

/// A main thread that calls `pthread_exit` ends as the others do, so it needs a pin after all.
pub(super) fn before_exit(local: NonNull<Local>) {
    if UNPINNED.load(Acquire) == local.as_ptr() {
        pin();
        UNPINNED.store(ptr::null_mut(), Release);
    }
}

pub(super) fn after_last_round() {
    let handle = HANDLE.load(Acquire);
    if !handle.is_null() {
        // SAFETY: this thread has a pin to give up, and has no more of the crate's code to run.
        unsafe { UNPIN.set(handle) };
    }
}

/// If another thread forked, the main thread's state may have been copied in mid-change.
pub(super) fn in_child() {
    // Relaxed: the child has one thread.
    if NonNull::new(UNPINNED.load(Relaxed)).map(Phase::Attached) != Some(phase()) {
        UNPINNED.store(ptr::null_mut(), Relaxed);
    }
}

/// # Safety
///
/// Only the loader calls it.
unsafe extern "C" fn at_unload() {
    // `exit` runs a library's destructors too, while other threads go on using it.
    if NAME.load(Acquire).is_null() || !called_from(c"dlclose") || called_from(c"exit") {
        return;
    }
    // SAFETY: the library is about to be unmapped, so no thread is running its code or has a pin.
    // The only states left are the main thread's, which this thread takes over, and one that the
    // library's other destructors have just made on this thread.
    unsafe {
        if let Some(main) = NonNull::new(UNPINNED.load(Acquire))
            && phase() != Phase::Attached(main)
        {
            detach(Local::release_resources);
            PHASE.set(Phase::Attached(main).to_word());
        }
        detach(Local::release_resources);
        // The phase is now `Ended`, so a state that this makes takes no pin.
        process::before_unload();
        detach(Local::release_resources);
        process::unload();
        PHASE.delete();
        UNPIN.delete();
    }
}

/// glibc destroys Rust's thread-locals before any key, from this function. A thread-local of our
/// own could tell us so, but glibc leaks one that is first used from a key's destructor.
pub(in crate::runtime::thread) fn in_destructor() -> bool {
    called_from(c"__call_tls_dtors")
}

/// Whether this function of the C library is among the nearest callers.
fn called_from(function: &CStr) -> bool {
    let mut callers = [ptr::null_mut(); 128];
    // SAFETY: `callers` has the length given.
    let found = unsafe { libc::backtrace(callers.as_mut_ptr(), callers.len() as c_int) };
    callers[..found as usize].iter().any(|caller| {
        // A return address may lie just past the end of a function that never returns.
        let name = locate(caller.wrapping_byte_sub(1)).dli_sname;
        // SAFETY: it is a C string in a file that is loaded, since its code is on the stack.
        !name.is_null() && unsafe { CStr::from_ptr(name) } == function
    })
}

/// The file and the exported symbol that contain `address`. Unknown fields are null.
fn locate(address: *const c_void) -> libc::Dl_info {
    // SAFETY: all zeros is a valid `Dl_info`, and `dladdr` accepts any address.
    unsafe {
        let mut place = std::mem::zeroed();
        libc::dladdr(address, &mut place);
        place
    }
}
