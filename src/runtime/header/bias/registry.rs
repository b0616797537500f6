//! The records of all threads, and the switch that turns biasing on and off.
//!
//! A thread that owns a tag has a *seat* in the registry, and each seat has a record. A seat passes
//! from a thread that ends to one that starts. A record that has given out all of its tags is
//! replaced, and stays allocated: 128 bytes for every 512 tags.

use std::{io, ptr};

use super::owner;
use super::record::Record;
use super::word::{GENERATIONS, Tag};
use crate::biased::EnableError;
use crate::runtime::process::Fork;
use crate::runtime::sync::atomic::AtomicBool;
use crate::runtime::sync::atomic::Ordering::Relaxed;
use crate::runtime::sync::{Mutex, global};
use crate::runtime::thread;

global! {
    static REGISTRY: Mutex<Registry> = Mutex::new(Registry::EMPTY);
}

global! {
    /// Whether a thread should ask for a tag. It is written under the registry's lock.
    static ENABLED: AtomicBool = AtomicBool::new(false);
}

struct Registry {
    /// Each seat's record, and how many tags that has given out.
    seats: Vec<(&'static Record, u32)>,
    /// The seats that no thread has. All of their tags are retired.
    vacant: Vec<usize>,
    /// Once this is set, no tag is given out again.
    stopped: Option<Stop>,
}

#[derive(Clone, Copy)]
enum Stop {
    Reclaimer,
    NoRecord,
}

/// A thread's seat.
#[derive(Clone, Copy)]
pub(super) struct Seat {
    index: usize,
    record: &'static Record,
}

impl Seat {
    #[inline(always)]
    pub(super) fn record(self) -> &'static Record {
        self.record
    }
}

impl Registry {
    const EMPTY: Self = Self {
        seats: Vec::new(),
        vacant: Vec::new(),
        stopped: None,
    };

    /// # Safety
    ///
    /// The seat is this thread's, which does not use it again.
    unsafe fn vacate(&mut self, seat: Seat) {
        // SAFETY: the seat's thread is its record's.
        unsafe { seat.record.give_up(self.seats[seat.index].1) };
        self.vacant.push(seat.index);
    }

    /// Returns `None` if it cannot allocate a record whose address fits in a tag.
    fn occupy(&mut self) -> Option<(Seat, Tag)> {
        let index = match self.vacant.pop() {
            Some(index) => index,
            None => {
                self.seats.push((Record::new(None)?, 0));
                self.seats.len() - 1
            }
        };
        let (record, generations) = &mut self.seats[index];
        if *generations == GENERATIONS {
            (*record, *generations) = (Record::new(Some(record))?, 0);
        }
        // SAFETY: the seat was vacant or is new, so its tags are retired, and it is now this thread's.
        let tag = unsafe { record.start(*generations) }?;
        *generations += 1;
        Some((Seat { index, record }, tag))
    }

    fn stop(&mut self, reason: Stop) {
        self.stopped = Some(reason);
        ENABLED.store(false, Relaxed);
    }
}

#[inline(always)]
pub(super) fn is_enabled() -> bool {
    // Relaxed: it is a hint, and `new_tag` decides under the lock.
    ENABLED.load(Relaxed)
}

/// Lets threads take tags. The heavy fence must have been registered.
pub(super) fn enable() -> Result<(), EnableError> {
    let registry = REGISTRY.lock();
    match registry.stopped {
        None => {
            ENABLED.store(true, Relaxed);
            Ok(())
        }
        Some(Stop::Reclaimer) => Err(EnableError::ReclaimerMade),
        Some(Stop::NoRecord) => Err(EnableError::Unsupported(io::Error::other(
            "the system's allocator gave no memory at an address of 48 bits or fewer",
        ))),
    }
}

/// Gives this thread a new tag, unless biasing is off. Either way it leaves its `old` seat.
///
/// # Safety
///
/// `old` is this thread's, which does not use it again.
pub(super) unsafe fn new_tag(old: Option<Seat>) -> Option<(Seat, Tag)> {
    let mut registry = REGISTRY.lock();
    if let Some(old) = old {
        // SAFETY: the caller gives up its own seat.
        unsafe { registry.vacate(old) };
    }
    if !is_enabled() {
        return None;
    }
    let taken = registry.occupy();
    if taken.is_none() {
        registry.stop(Stop::NoRecord);
    }
    taken
}

/// Retires this thread's tag, and frees its seat.
///
/// # Safety
///
/// The seat is this thread's, which does not use it again.
pub(super) unsafe fn leave(seat: Seat) {
    // SAFETY: the caller gives up its own seat.
    unsafe { REGISTRY.lock().vacate(seat) };
}

/// Retires every tag, for good. From then on no retain or release waits or calls the system.
pub(crate) fn end() {
    // A thread's first use of the crate installs the handlers that keep the lock safe in a `fork`.
    thread::with(|_| ());
    let mut registry = REGISTRY.lock();
    registry.stop(Stop::Reclaimer);
    if registry.vacant.len() < registry.seats.len() {
        // SAFETY: the numbers are the registry's own, and starting a tag takes its lock.
        unsafe { Record::revoke_all(registry.seats.iter().copied()) };
    }
}

/// In the child, retires the tags of the threads that were left behind.
///
/// # Safety
///
/// Each `Parent` or `Child` call follows one `Prepare` call on the same thread.
pub(crate) unsafe fn at_fork(moment: Fork) {
    // SAFETY: the caller pairs the calls.
    unsafe { REGISTRY.at_fork(moment) };
    if moment != Fork::Child {
        return;
    }
    // Their seats stay taken. A thread that is ending may not know its own, and must not lose it.
    let own = owner::record().map_or(ptr::null(), ptr::from_ref);
    for &(record, generations) in &REGISTRY.lock().seats {
        if !ptr::eq(record, own) {
            // SAFETY: the record's thread is gone, unless it is this one and is ending.
            unsafe { record.give_up(generations) };
        }
    }
}

/// Frees the lists of a library that is being unloaded, whose threads have all left their seats.
/// The records stay, for the objects that outlive it.
///
/// # Safety
///
/// No thread has a seat, since its index would then stand for another thread's.
pub(crate) unsafe fn unload() {
    ENABLED.store(false, Relaxed);
    *REGISTRY.lock() = Registry::EMPTY;
}
