//! Each thread's state, and its exit routine.
//!
//! A thread's state is one boxed [`Local`], made on first use. The system's thread-specific
//! storage owns the box ([`os`]). A Rust thread-local only caches the pointer, because on some
//! targets std frees even a `const` thread-local early in the thread's exit.
//!
//! Like `process` and `hooks`, this module names the layers above it: each keeps its
//! per-thread state in a field of `Local`, and has its turn in [`Local::exit`].
//!
//! Other thread destructors may use the crate after the exit routine. They get a new state, and
//! the system runs the routine again for that one.
//!
//! ```text
//!             first use             exit routine
//! Unattached ----------> Attached --------------> Ended
//!                           ^                       |
//!                           +----- a later use -----+
//! ```

mod os;

use std::cell::Cell;
use std::ptr::NonNull;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

use super::nounwind;
use super::sync::local;

/// One thread's state.
///
/// Each field's first value is a constant that owns nothing, since a new state is a copy of the bytes
/// of `EMPTY`.
pub(crate) struct Local {
    /// Whether the thread has begun to end.
    exiting: Cell<bool>,
    #[cfg(feature = "biased")]
    pub(crate) bias: super::header::bias::ThreadState,
    pub(crate) stack: super::stack::WindowSet,
    pub(crate) heap: super::heap::ThreadCache,
    pub(crate) pools: crate::pool::ThreadState,
    pub(crate) hazards: super::hazard::ThreadState,
    #[cfg(feature = "collect")]
    pub(crate) collector: crate::collect::ThreadState,
    #[cfg(feature = "diagnostics")]
    pub(crate) diagnostics: crate::diagnostics::recording::ThreadState,
}

impl Local {
    const fn new() -> Self {
        Self {
            exiting: Cell::new(false),
            #[cfg(feature = "biased")]
            bias: super::header::bias::ThreadState::new(),
            stack: super::stack::WindowSet::new(),
            heap: super::heap::ThreadCache::new(),
            pools: crate::pool::ThreadState::new(),
            hazards: super::hazard::ThreadState::new(),
            #[cfg(feature = "collect")]
            collector: crate::collect::ThreadState::new(),
            #[cfg(feature = "diagnostics")]
            diagnostics: crate::diagnostics::recording::ThreadState::new(),
        }
    }

    /// The exit routine. The steps that run objects' destructors come first, since those may use
    /// any part of the state.
    fn exit(&self) {
        self.exiting.set(true);
        self.pools.release_autoreleased();
        #[cfg(feature = "collect")]
        {
            self.collector.exit();
            // The collection's destructors may have left pools open.
            if self.pools.release_autoreleased() {
                self.collector.exit();
            }
        }
        self.release_resources();
    }

    /// The steps of the exit routine that run no destructor. Unloading a library runs only these.
    /// The heap comes last, since every other step may free blocks.
    fn release_resources(&self) {
        self.pools.release_resources();
        #[cfg(feature = "collect")]
        self.collector.release_resources();
        // SAFETY: a record is borrowed only within a read, and no read ends a thread or a library.
        unsafe { self.hazards.exit() };
        #[cfg(feature = "biased")]
        self.bias.exit();
        self.heap.flush();
    }
}

/// What the system's thread-specific storage says of this thread.
#[derive(Clone, Copy, PartialEq)]
enum Phase {
    /// It has not used the crate.
    Unattached,
    /// This box is its state.
    Attached(NonNull<Local>),
    /// Its exit routine has run, and it has no state.
    Ended,
}

struct NeverWritten(Local);

// SAFETY: only `current_or_empty` hands it out, to callers that promise not to write to it.
unsafe impl Sync for NeverWritten {}

/// Stands in for the state of a thread that has none, so that fast paths need no test for null.
static EMPTY: NeverWritten = NeverWritten(Local::new());

const NO_STATE: NonNull<Local> = NonNull::from_ref(&EMPTY.0);

/// A thread whose state gets the address of one that has ended inherits that thread's parts of shared
/// pools. The allocator orders the two, but ThreadSanitizer does not see that, so this does too.
static HANDOVER: AtomicBool = AtomicBool::new(false);

local! {
    /// This thread's state, or `NO_STATE` if it has none or std has reset the thread-local.
    static CACHED: Cell<NonNull<Local>> = Cell::new(NO_STATE);
}

local! {
    /// Whether the exit routine has run. Where std does not reset it, it outlasts `Phase::Ended`.
    static HAS_ENDED: Cell<bool> = Cell::new(false);
}

/// Lends this thread's state to `work`, making the state first if need be.
///
/// `work` must not run users' code: a coroutine could suspend there and resume on another thread.
/// To span a destructor, call this again afterwards.
#[inline(always)]
pub(crate) fn with<R>(work: impl FnOnce(&Local) -> R) -> R {
    let mut local = CACHED.with(Cell::get);
    if local == NO_STATE {
        local = attach();
    }
    // SAFETY: only this thread's exit routine frees the state, and the system does not start that
    // in the middle of a call.
    work(unsafe { local.as_ref() })
}

/// Like [`with`], but a thread that has no state gets `None`, and nothing is allocated.
pub(crate) fn if_attached<R>(work: impl FnOnce(&Local) -> R) -> Option<R> {
    matches!(os::phase(), Phase::Attached(_)).then(|| with(work))
}

/// This thread's state, or else a shared one that is as [`Local::new`] makes it.
///
/// # Safety
///
/// The caller writes to a field only after seeing in it something that a new state does not
/// have, and stops using the result before it returns or runs users' code.
#[inline(always)]
pub(crate) unsafe fn current_or_empty<'a>() -> &'a Local {
    // SAFETY: it is a static, or this thread's state, which outlasts the caller's use.
    unsafe { CACHED.with(Cell::get).as_ref() }
}

/// Whether this thread has begun to end.
pub(crate) fn exiting() -> bool {
    with(|local| local.exiting.get())
}

/// Whether a panic that left the crate now could reach a thread-local's destructor, where it would
/// abort the process. It knows of more cases than [`exiting`], and is far slower.
#[cold]
pub(crate) fn in_thread_destructor() -> bool {
    exiting() || os::in_destructor()
}

nounwind! {
    /// Fills `CACHED`, making the state if the thread has none.
    #[cold]
    #[inline(never)]
    fn attach() -> NonNull<Local> {
        let local = match os::phase() {
            Phase::Attached(local) => local,
            before => {
                // `Box::new` would build it on the stack, and leave a page more of that resident.
                let mut local = Box::<Local>::new_uninit();
                // Acquires from the swap in `detach`.
                HANDOVER.load(Acquire);
                // SAFETY: `EMPTY` is a constant that owns nothing and is never written, so a copy of
                // its bytes is a new state.
                let local = unsafe {
                    local.as_mut_ptr().copy_from_nonoverlapping(&EMPTY.0, 1);
                    local.assume_init()
                };
                local.exiting.set(before == Phase::Ended || HAS_ENDED.with(Cell::get));
                let local = NonNull::from(Box::leak(local));
                // SAFETY: it is a new box, and the thread has no other.
                unsafe { os::adopt(local) };
                local
            }
        };
        CACHED.with(|cached| cached.set(local));
        local
    }
}

/// Runs `last_work` on this thread's state, if it has one, and frees the state. Either way the
/// thread's phase is then `Ended`.
///
/// # Safety
///
/// No call into the crate is under way on this thread.
unsafe fn detach(last_work: fn(&Local)) {
    if let Phase::Attached(local) = os::phase() {
        CACHED.with(|cached| cached.set(local));
        // SAFETY: the state of an attached thread is a live box.
        last_work(unsafe { local.as_ref() });
        CACHED.with(|cached| cached.set(NO_STATE));
        HAS_ENDED.with(|has_ended| has_ended.set(true));
        os::end();
        // Releases this thread's work to the load in `attach`.
        HANDOVER.swap(true, Release);
        // SAFETY: neither pointer leads to the box now, and no call has it on loan.
        drop(unsafe { Box::from_raw(local.as_ptr()) });
    } else {
        os::end();
    }
}

/// Does what the end of a real thread does.
#[cfg(all(test, autorelease_loom))]
pub(crate) fn exit_thread() {
    // SAFETY: the models call this between uses of the crate.
    unsafe { detach(Local::exit) };
}
