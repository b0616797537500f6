//! Biased reference counting, with revocation: the thread that made an object counts it with
//! ordinary loads and stores, until another thread needs to count it too.
//!
//! # Terms
//!
//! - A count word is *shared*, as [`count`](super::count) describes, or *biased*: a [`Tag`] and a
//!   small strong count. A biased word may become shared. A shared word stays so.
//! - A *tag* names a thread, its *owner*. New objects carry their thread's tag, if it has one.
//! - A tag is *live* while its owner may write to the words that carry it, and *retired* once the
//!   owner's last such write is complete. No tag is live twice.
//! - To *revoke* a tag is to retire it from another thread. That covers all of its objects at once.
//! - A [`Record`] is where an owner and its revokers meet. A tag includes the record's address.
//!
//! # The protocol
//!
//! ```text
//! owner, for each retain or release        revoker, once for each tag
//!
//! busy = true                              record's tag = none
//! light fence                              heavy fence
//! if the record's tag is the word's:       wait until busy is false
//!     store the new word                   mark the tag as retired
//! busy = false
//! ```
//!
//! This is Dekker's handshake with an asymmetric [`fence`]: either the owner sees that its tag is
//! gone, or the revoker sees `busy` and waits. Once the tag is retired, any thread makes a word
//! that carries it shared, by compare-exchange, and goes on with atomic instructions.
//!
//! The word always has the exact count, so reading it needs no revocation. Nor does releasing a
//! unique object, which is how an object moves to another thread and dies there.
//!
//! A biased word has no room for a `Weak` or for a large count, so those make it shared first.
//!
//! | File | Job |
//! | --- | --- |
//! | this one | The operations on a count word |
//! | [`word`] | The bits of a biased word |
//! | [`record`] | The two sides of the handshake |
//! | [`owner`] | When a thread takes a tag, and gives it up |
//! | [`registry`] | The records of all threads, and the switch for the whole process |
//! | [`fence`] | The light and the heavy fence |

mod fence;
mod owner;
mod record;
mod registry;
mod word;

use super::count::{Counts, DEAD, STRONG, UNIQUE};
use crate::runtime::nounwind;
use crate::runtime::sync::atomic::Ordering::{Acquire, Relaxed};
pub(super) use owner::first_word;
pub(crate) use owner::{ThreadState, enable};
use record::Record;
pub(crate) use registry::{at_fork, end, unload};
use word::{MAX_EXTRA, Tag, extra, may_be_biased};
pub(super) use word::{is_biased, is_last, is_unique, strong_count};

/// Adds a strong reference if this thread owns the word, and returns whether it did.
///
/// # Safety
///
/// The value is alive throughout the call.
#[inline(always)]
pub(super) unsafe fn try_retain(counts: &Counts) -> bool {
    // Relaxed: only an owner acts on it, and an owner reads its own last store.
    let word = counts.0.load(Relaxed);
    // SAFETY: the word is fresh, and the new one counts one more reference to a live value.
    unsafe { store_as_owner(counts, word, MAX_EXTRA - 1, word.wrapping_add(1)) }
}

/// Gives up a strong reference if this thread owns the word, and returns whether it did.
///
/// # Safety
///
/// The caller owns a strong reference. It has just loaded `word`, and found that it is not the last.
#[inline(always)]
pub(super) unsafe fn try_release(counts: &Counts, word: u64) -> bool {
    // SAFETY: the word is fresh, and the new one counts every reference but the caller's.
    unsafe { store_as_owner(counts, word, MAX_EXTRA, word.wrapping_sub(1)) }
}

nounwind! {
    /// Makes the word shared, if it is not, and runs an atomic operation on it.
    ///
    /// The call costs little beside that operation, and keeps a handle's drop small enough for LLVM
    /// to inline. It is only just so: one more argument here makes `new` and a drop 20% slower.
    #[cold]
    #[inline(never)]
    pub(super) fn when_shared<R>(counts: &Counts, operation: impl FnOnce(&Counts) -> R) -> R {
        share(counts);
        operation(counts)
    }
}

/// Whether a last release left this word as it was, because the object was unique.
#[inline(always)]
pub(super) fn died_unique(word: u64) -> bool {
    // One comparison covers both kinds of unique word: every other last release leaves a dead one.
    word < DEAD
}

/// Makes the word shared, if it is not.
#[inline(always)]
pub(super) fn share(counts: &Counts) {
    // Relaxed: a shared word stays so, and `share_slowly` loads a biased one again.
    if is_biased(counts.0.load(Relaxed)) {
        share_slowly(counts);
    }
}

/// Like [`share`], but for a unique object it never revokes.
///
/// # Safety
///
/// The caller owns a strong reference, and has not lent it to another thread.
#[inline(always)]
pub(super) unsafe fn share_owned(counts: &Counts) {
    // Acquires from the store in `Record::store_if_owner`.
    let word = counts.0.load(Acquire);
    if is_unique(word) {
        // Relaxed: another thread can reach the object only by synchronising with this one.
        counts.0.store(UNIQUE, Relaxed);
    } else if is_biased(word) {
        share_slowly(counts);
    }
}

/// Whether the word carries this thread's live tag.
pub(crate) fn is_owned_here(counts: &Counts) -> bool {
    let live = owner::record().and_then(Record::live_tag);
    live.is_some() && live == Tag::of(counts.0.load(Relaxed))
}

/// # Safety
///
/// The caller has just loaded `word` from `counts`. `new` counts every reference that is left.
#[inline(always)]
unsafe fn store_as_owner(counts: &Counts, word: u64, max_extra: u64, new: u64) -> bool {
    may_be_biased(word)
        && owner::record().is_some_and(|record| {
            // SAFETY: the record is this thread's, the word is fresh, and it may be biased.
            unsafe { record.store_if_owner(&counts.0, word, max_extra, new) }
        })
}

nounwind! {
    /// Makes the word shared. It may wait for the word's owner, and may make a system call, but
    /// does neither once the word's tag is retired.
    #[cold]
    #[inline(never)]
    fn share_slowly(counts: &Counts) {
        let shared = |word| extra(word) * STRONG;
        let word = counts.0.load(Relaxed);
        let Some(tag) = Tag::of(word) else { return };
        // SAFETY: the word is fresh, and the shared one has the same count.
        if unsafe { store_as_owner(counts, word, MAX_EXTRA, shared(word)) } {
            return;
        }
        // SAFETY: by the invariant of `Counts`, a record gave out the word's tag.
        unsafe { Record::of(tag) }.revoke(tag);
        // `revoke` has acquired the owner's last store, which may be later than the load above.
        let word = counts.0.load(Relaxed);
        if is_biased(word) {
            // It fails only if another thread has made the word shared. Relaxed: an exchange
            // continues the release sequence of the owner's last store.
            let _ = counts.0.compare_exchange(word, shared(word), Relaxed, Relaxed);
        }
    }
}
