//! When a thread takes a tag, and gives it up.
//!
//! A thread takes a tag with the first object that it makes. If the tag is revoked, the thread
//! *pauses*: its next objects are born shared. Each pause is twice as long as the last, up to a
//! limit, so a thread whose objects are always shared causes few revocations.

use std::cell::Cell;

use super::record::Record;
use super::registry::{self, Seat};
use super::word::Tag;
use super::{UNIQUE, fence};
use crate::biased::EnableError;
use crate::runtime::sync::MODEL;
use crate::runtime::{nounwind, thread};

/// In objects.
const FIRST_PAUSE: u32 = if MODEL { 0 } else { 1 << 10 };
/// A revocation takes microseconds, and making this many objects takes milliseconds.
const LONGEST_PAUSE: u32 = 1 << 20;

/// One thread's part in biasing.
pub(crate) struct ThreadState {
    seat: Cell<Option<Seat>>,
    /// How many objects will be born shared once the tag has been revoked.
    pause: Cell<u32>,
    /// The pause that will follow the next tag.
    next_pause: Cell<u32>,
}

impl ThreadState {
    pub(crate) const fn new() -> Self {
        Self {
            seat: Cell::new(None),
            pause: Cell::new(0),
            next_pause: Cell::new(FIRST_PAUSE),
        }
    }

    /// Retires the thread's tag, so that its objects need no revocation, and frees its seat.
    pub(crate) fn exit(&self) {
        if let Some(seat) = self.seat.take() {
            // SAFETY: it was this thread's only copy of its seat.
            unsafe { registry::leave(seat) };
        }
    }

    fn take_tag(&self) -> Option<Tag> {
        // SAFETY: it takes this thread's only copy of its seat.
        let (seat, tag) = unsafe { registry::new_tag(self.seat.take()) }?;
        self.seat.set(Some(seat));
        self.pause.set(self.next_pause.get());
        self.next_pause.update(|pause| LONGEST_PAUSE.min(pause * 2));
        Some(tag)
    }
}

/// This thread's record, if it has one.
#[inline(always)]
pub(super) fn record() -> Option<&'static Record> {
    // SAFETY: nothing is written, so the shared empty state will do, and the borrow ends here.
    let state = unsafe { &thread::current_or_empty().bias };
    state.seat.get().map(Seat::record)
}

/// The count word of a new object: unique, and biased if this thread has a tag or can take one.
#[cfg_attr(debug_assertions, inline)]
#[cfg_attr(not(debug_assertions), inline(always))]
pub(crate) fn first_word() -> u64 {
    // SAFETY: the state is written only if it has a seat, which a new one has not. It is not used
    // after this function.
    let state = unsafe { &thread::current_or_empty().bias };
    if let Some(seat) = state.seat.get() {
        if let Some(tag) = seat.record().live_tag() {
            return tag.bits();
        }
        std::hint::cold_path();
        if let Some(pause) = state.pause.get().checked_sub(1) {
            state.pause.set(pause);
            return UNIQUE;
        }
    } else {
        std::hint::cold_path();
        if !registry::is_enabled() {
            return UNIQUE;
        }
    }
    first_word_with_new_tag()
}

nounwind! {
    #[cold]
    #[inline(never)]
    fn first_word_with_new_tag() -> u64 {
        // A thread that is ending might never give its seat back.
        if thread::exiting() {
            return UNIQUE;
        }
        thread::with(|local| local.bias.take_tag()).map_or(UNIQUE, Tag::bits)
    }
}

/// Turns biasing on for the process, and gives this thread a tag if it has none.
pub(crate) fn enable() -> Result<(), EnableError> {
    fence::register().map_err(EnableError::Unsupported)?;
    thread::with(|local| {
        registry::enable()?;
        let has_tag = record().and_then(Record::live_tag).is_some();
        if has_tag || local.bias.take_tag().is_some() {
            return Ok(());
        }
        // The registry has just stopped giving out tags, and says why.
        registry::enable()
    })
}
