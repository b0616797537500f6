//! The count word: an object's strong and weak counts in one atomic integer.
//!
//! The word is `(strong - 1) * STRONG + weak`, wrapping, where `weak` is the number of weak
//! references less one. While the value lives, that is the number of `Weak`s. [`STRONG`] is just
//! over 2^32, so with counts of any usual size the word reads as two halves:
//!
//! ```text
//!  63                          32 31                            0
//! +------------------------------+-------------------------------+
//! |          strong - 1          |    weak + 3 * (strong - 1)    |
//! +------------------------------+-------------------------------+
//! ```
//!
//! | Word | Meaning |
//! | --- | --- |
//! | `0` | Unique |
//! | below 2^63 | Alive, with up to 2^31 - 1 strong references |
//! | 2^63 to 2^63 + 2^62 | Too many strong references: the threads that added them are aborting |
//! | 2^63 + 2^62 to 2^63 + 2^62 + 2^61 | Not of this form, but [biased](bias) to one thread |
//! | [`DEAD`] and above | No strong reference |
//!
//! So one load tells whether an object is unique. And the word turns negative exactly when a retain
//! passes the limit or a release is the last, so both need only the processor's sign flag, which is
//! quicker than having the old value back.
//!
//! | `weak` | Meaning |
//! | --- | --- |
//! | below 2^31 | An untracked object |
//! | 2^31 to [`TRACKED`] | Too many `Weak`s: the threads that added them are aborting |
//! | [`TRACKED`] and above | An object that the cycle collector tracks |

use std::io::Write;

use super::bias;
use crate::runtime::nounwind;
use crate::runtime::sync::atomic::{AtomicU64, Ordering};

/// What one strong reference adds. It is more than any weak count. The 3 makes the word turn
/// negative exactly when the strong count passes [`LIMIT`], or for a tracked object reaches it.
pub(super) const STRONG: u64 = (1 << 32) + 3;
/// One strong reference, and no `Weak`.
pub(super) const UNIQUE: u64 = 0;
/// No strong reference, and one weak one.
pub(super) const DEAD: u64 = STRONG.wrapping_neg();
/// Past this either count aborts. Each has room for about 2^30 racing increments more.
const LIMIT: u32 = i32::MAX as u32;
/// A tracked object's weak count starts from here, which no other object's can reach.
pub(super) const TRACKED: u32 = 3 << 30;
/// The most `Weak`s that a tracked object may have.
const TRACKED_WEAK_LIMIT: u32 = 1 << 29;
/// A dead tracked object whose only weak reference is the collector's.
pub(super) const ABANDONED: u64 = DEAD + TRACKED as u64;

/// An object's count word. The module's documentation draws it.
///
/// # Invariants
///
/// If the word is biased, its tag came from `bias::first_word`, in this or another copy of the crate.
#[repr(transparent)]
pub(crate) struct Counts(pub(super) AtomicU64);

/// Whether the object is untracked, with counts so small that they keep to their halves of the
/// word, and are far from any limit.
#[inline(always)]
const fn is_ordinary(word: u64) -> bool {
    // The strong count is below 2^26, and the low half below 2^30.
    word.wrapping_add(STRONG) & (0xfc << 56 | 3 << 30) == 0
}

/// The strong count, and the number of weak references less one.
#[inline(always)]
pub(super) const fn unpack(word: u64) -> (u32, u32) {
    let sum = word.wrapping_add(STRONG);
    let strong = if is_ordinary(word) {
        sum >> 32
    } else {
        std::hint::cold_path();
        sum / STRONG
    };
    (strong as u32, (sum - strong * STRONG) as u32)
}

#[inline(always)]
const fn is_tracked(word: u64) -> bool {
    cfg!(feature = "collect")
        && !is_ordinary(word)
        && if word < 1 << 58 {
            // The strong count adds too little to the low half to carry it across `TRACKED`.
            word as u32 >= TRACKED
        } else {
            !bias::is_biased(word) && unpack(word).1 >= TRACKED
        }
}

/// The number of `Weak`s of a live object, without the collector's reference to a tracked one.
#[inline(always)]
const fn weak_handles(word: u64) -> u32 {
    if is_tracked(word) {
        (unpack(word).1 - TRACKED).saturating_sub(1)
    } else {
        unpack(word).1
    }
}

nounwind! {
    #[cold]
    fn overflow(limit: u32) -> ! {
        // Unwinding would let the caller catch it and go on counting until the count wraps, so even
        // a failure to print is ignored.
        let _ = writeln!(
            std::io::stderr(),
            "autorelease: a reference count went past {limit}; aborting"
        );
        std::process::abort()
    }
}

nounwind! {
    /// Aborts if the word had no room for another `Weak`.
    #[cold]
    #[inline(never)]
    fn check_weak_limit(word: u64) {
        let limit = if is_tracked(word) {
            TRACKED_WEAK_LIMIT
        } else {
            LIMIT
        };
        if weak_handles(word) >= limit {
            overflow(limit);
        }
    }
}

impl Counts {
    /// One strong reference, and no `Weak`. It is the all-zero word, and never biased.
    #[inline(always)]
    pub(crate) fn unique() -> Self {
        Self(AtomicU64::new(UNIQUE))
    }

    /// One strong reference and no `Weak`, biased to this thread if it has a tag.
    #[inline(always)]
    pub(crate) fn for_this_thread() -> Self {
        Self(AtomicU64::new(bias::first_word()))
    }

    /// One weak reference, and no value yet.
    #[inline]
    pub(crate) fn unborn() -> Self {
        Self(AtomicU64::new(DEAD))
    }

    /// Adds an unborn object's first strong reference. The caller's weak one becomes the implicit one.
    ///
    /// # Safety
    ///
    /// The object is unborn, its value has been written, and the caller gives up a weak reference.
    #[inline]
    pub(crate) unsafe fn bring_to_life(&self) {
        // Releases the value to the exchange in `upgrade`.
        self.0.fetch_add(STRONG, Ordering::Release);
    }

    /// The strong count and the number of `Weak`s. Both are zero if the value is dead.
    #[inline]
    pub(crate) fn get(&self) -> (usize, usize) {
        let word = self.0.load(Ordering::Relaxed);
        if let Some(strong) = bias::strong_count(word) {
            return (strong, 0);
        }
        match unpack(word).0 {
            0 => (0, 0),
            strong => (strong as usize, weak_handles(word) as usize),
        }
    }

    /// Whether the caller's strong reference is the only reference of either kind.
    #[inline(always)]
    pub(crate) fn is_unique(&self) -> bool {
        // Acquires from `release` and `release_weak`. Both counts come from one load, so a
        // handle that changes kind cannot slip between them.
        let word = self.0.load(Ordering::Acquire);
        word == UNIQUE || bias::is_unique(word)
    }

    /// Whether the object was unique when the caller released its last strong reference. Such a
    /// release leaves the word as it is.
    #[inline(always)]
    pub(super) fn died_unique(&self) -> bool {
        // Relaxed: that release has acquired every other thread's uses.
        bias::died_unique(self.0.load(Ordering::Relaxed))
    }

    /// Adds a strong reference, and returns whether the word is shared.
    ///
    /// # Safety
    ///
    /// The value is alive throughout the call.
    #[inline(always)]
    pub(super) unsafe fn retain(&self) -> bool {
        // SAFETY: the caller keeps the value alive.
        if unsafe { bias::try_retain(self) } {
            return false;
        }
        bias::when_shared(self, Self::retain_shared);
        true
    }

    #[inline(always)]
    fn retain_shared(&self) {
        // Relaxed: the caller's own handle already orders it after the object's creation.
        let old = self.0.fetch_add(STRONG, Ordering::Relaxed);
        if old.wrapping_add(STRONG).cast_signed() < 0 {
            overflow(LIMIT);
        }
    }

    #[inline(always)]
    pub(crate) fn is_tracked(&self) -> bool {
        // Relaxed: an object is tracked or not for all its life.
        cfg!(feature = "collect") && is_tracked(self.0.load(Ordering::Relaxed))
    }

    /// Gives up a strong reference, and returns whether it was the last. If so, the caller owns the
    /// value and the implicit weak reference. If not, the object may be gone.
    ///
    /// # Safety
    ///
    /// The caller owns a strong reference, and does not use it again.
    #[cfg_attr(debug_assertions, inline)]
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) unsafe fn release(&self) -> bool {
        // Acquires from other handles' releases, in case this one is unique.
        let word = self.0.load(Ordering::Acquire);
        bias::is_last(word)
            // SAFETY: the caller owns a reference, and the fresh word says that it is not the last.
            || !unsafe { bias::try_release(self, word) }
                && bias::when_shared(self, Self::release_shared)
    }

    #[inline(always)]
    fn release_shared(&self) -> bool {
        // `DEAD` is `-STRONG`, so this subtracts one reference. It releases this handle's uses to
        // whoever finds itself last or unique.
        let old = self.0.fetch_add(DEAD, Ordering::Release);
        if old.wrapping_add(DEAD).cast_signed() >= 0 {
            return false;
        }
        // Without `collect` the result is always true, and this tells the optimiser so.
        self.confirm_last() || !cfg!(feature = "collect")
    }

    nounwind! {
        /// Finishes a release that made the word negative, which takes a race or a `Weak`. Kept
        /// apart, it leaves a value's drop glue small enough to inline.
        #[cold]
        #[inline(never)]
        fn confirm_last(&self) -> bool {
            // Acquires from the other handles' decrements. A load, as TSan does not see fences. The
            // sign may also mean that other threads have overflowed the count, and are aborting.
            let word = self.0.load(Ordering::Acquire);
            if word < DEAD {
                overflow(LIMIT);
            }
            // SAFETY: the word is this object's, and is dead.
            unsafe { self.claim_value(word) }
        }
    }

    /// Like [`Counts::release`], but it gives up the reference only if it is the last.
    ///
    /// # Safety
    ///
    /// The caller owns a strong reference, and does not use it again if this returns true.
    #[inline]
    pub(crate) unsafe fn release_if_last(&self) -> bool {
        // A biased word fails this test, rightly: if it is not unique, it has other strong handles.
        let last = |word: u64| (word < STRONG).then(|| word.wrapping_sub(STRONG));
        // Acquires from the decrement in `release`.
        self.is_unique()
            || self.release_to_take(|| {
                self.0
                    .try_update(Ordering::Acquire, Ordering::Relaxed, last)
                    .is_ok()
            })
    }

    /// Gives up the implicit weak reference once the value is gone, and returns whether the caller
    /// must free the block. With no `Weak`, nobody else can write the word.
    ///
    /// # Safety
    ///
    /// The caller released the last strong reference, has saved the layout, and calls this once.
    #[inline(always)]
    pub(super) unsafe fn release_implicit_weak(&self) -> bool {
        // Acquires from `release_weak`.
        match self.0.load(Ordering::Acquire) {
            DEAD => true,
            word if cfg!(feature = "collect") && word == ABANDONED + 1 => {
                // Releases the value's end to `is_abandoned`.
                self.0.store(ABANDONED, Ordering::Release);
                false
            }
            // SAFETY: the last release left the implicit weak reference to the caller.
            _ => unsafe { self.release_weak() },
        }
    }

    /// Adds a weak reference.
    ///
    /// # Safety
    ///
    /// The caller has a strong or a weak reference throughout the call.
    #[inline]
    pub(crate) unsafe fn retain_weak(&self) {
        bias::share(self);
        // Relaxed: the caller's own handle already orders it after the object's creation.
        let old = self.0.fetch_add(1, Ordering::Relaxed);
        if !is_ordinary(old) {
            check_weak_limit(old);
        }
    }

    /// Gives up a weak reference, and returns whether the caller must free the block.
    ///
    /// # Safety
    ///
    /// The caller owns a weak reference, and does not use it again.
    #[inline]
    pub(super) unsafe fn release_weak(&self) -> bool {
        // Releases this handle's uses to the load below, `is_unique` and `release_implicit_weak`.
        if self.0.fetch_sub(1, Ordering::Release) != DEAD {
            return false;
        }
        // In place of an `Acquire` fence, which TSan does not see.
        self.0.load(Ordering::Acquire);
        true
    }

    /// Adds a strong reference unless there is none.
    ///
    /// # Safety
    ///
    /// The caller owns a weak reference. Without one, the word may be unique and the value dead.
    #[inline]
    pub(super) unsafe fn upgrade(&self) -> bool {
        // Acquires the value from `bring_to_life`.
        self.add_if_alive(Ordering::Acquire).is_some()
    }

    #[inline(always)]
    fn add_if_alive(&self, ordering: Ordering) -> Option<u64> {
        let add = |word: u64| {
            if word < u64::from(LIMIT - 1) * STRONG {
                return Some(word + STRONG);
            }
            std::hint::cold_path();
            (word < DEAD).then(|| overflow(LIMIT))
        };
        self.0.try_update(ordering, Ordering::Relaxed, add).ok()
    }
}

#[cfg(all(test, not(autorelease_loom), unix))]
mod tests {
    use std::os::unix::process::ExitStatusExt;
    use std::process::Command;

    use super::*;
    use crate::Retained;
    use crate::runtime::header::HeaderPtr;

    #[test]
    fn both_counts_are_read_back_and_the_sign_marks_the_limit() {
        for strongs in [
            0,
            1,
            2,
            1 << 26,
            (1 << 26) + 1,
            1 << 30,
            LIMIT - 1,
            LIMIT,
            LIMIT + 1,
        ] {
            for weaks in [0, 1, LIMIT, TRACKED, TRACKED + TRACKED_WEAK_LIMIT] {
                let word = (u64::from(strongs) * STRONG + u64::from(weaks)).wrapping_sub(STRONG);
                assert_eq!(unpack(word), (strongs, weaks));
                assert!(!is_ordinary(word) || weaks < LIMIT);
                // A tracked object's weak count takes the room of one strong handle.
                let limit = LIMIT - u32::from(weaks > LIMIT);
                assert_eq!(word.cast_signed() < 0, !(1..=limit).contains(&strongs));
            }
        }
    }

    const PATH: &str = "AUTORELEASE_TEST_OVERFLOW";

    /// Runs itself in a child process for each way to add a handle, two short of the limit.
    #[test]
    #[cfg_attr(
        not(target_arch = "x86_64"),
        ignore = "an emulated test cannot start itself"
    )]
    fn a_count_past_the_limit_aborts_on_every_path() {
        if let Ok(path) = std::env::var(PATH) {
            let object = Retained::new(0);
            let weak = Retained::downgrade(&object);
            // SAFETY: `object` keeps the block allocated.
            let counts = unsafe { HeaderPtr::of(Retained::value_ptr(&object)).counts() };
            let near = u64::from(LIMIT - 1);
            counts
                .0
                .store((near - 1) * STRONG + near, Ordering::Relaxed);
            for _ in 0..2 {
                match path.as_str() {
                    "clone" => std::mem::forget(object.clone()),
                    "upgrade" => std::mem::forget(weak.upgrade()),
                    "downgrade" => std::mem::forget(Retained::downgrade(&object)),
                    _ => std::mem::forget(weak.clone()),
                }
                eprintln!("added");
            }
            return;
        }
        for path in ["clone", "upgrade", "downgrade", "weak clone"] {
            let child = Command::new(std::env::current_exe().unwrap())
                .args(["a_count_past_the_limit_aborts", "--nocapture"])
                .env(PATH, path)
                .output()
                .unwrap();
            let errors = String::from_utf8_lossy(&child.stderr);
            assert_eq!(child.status.signal(), Some(6), "{path}: {errors}");
            assert_eq!(errors.matches("added").count(), 1, "{path}: {errors}");
            assert!(errors.contains("went past 2147483647"), "{path}: {errors}");
        }
    }
}
