//! One hazard slot, and the handshake between its reader and the writers.

use std::ptr::{self, NonNull};

use crate::runtime::header::HeaderPtr;
use crate::runtime::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use crate::runtime::sync::atomic::{AtomicPtr, AtomicUsize};
use crate::runtime::sync::model_seq_cst;

/// A field's word: null, or the address of an object's header.
pub(super) type Word = AtomicPtr<()>;

/// In `object`: a writer has added a count, which whoever withdraws must release.
const PAID: usize = 1;
/// In `claim`: the rest is the address of the word being read.
const READING: usize = 1;

/// Whose a hazard pointer is. It is never odd, so it is never taken for [`READING`].
#[derive(Clone, Copy)]
pub(crate) struct Owner(usize);

impl Owner {
    /// For a hazard pointer that nobody will look for.
    pub(super) const NOBODY: Self = Self(0);

    /// The owner that `place`'s address stands for.
    #[inline(always)]
    pub(crate) fn at<T>(place: &T) -> Self {
        const { assert!(align_of::<T>() > READING && size_of::<T>() != 0) };
        Self(ptr::from_ref(place).addr())
    }
}

/// Room for one hazard pointer.
///
/// ```text
///        protect            a writer pays
/// empty ---------> unpaid ----------------> paid
///   ^                 |                       |
///   +---- withdraw ---+-----------------------+
/// ```
///
/// # Invariants
///
/// - One thread at a time has the right to fill it: its record's thread, or its lessee. Only a
///   writer marks it [`PAID`]. Only whoever has the hazard pointer empties it, on any thread.
/// - Until the reader has checked the word, the address may be stale and by now another object's.
///   `claim` then names the word, and only that word's writers pay. So a payment is always for an
///   object of the type that the reader expects.
/// - Once `claim` is an [`Owner`], the object is alive until the withdrawal.
#[derive(Default)]
pub(super) struct HazardSlot {
    object: AtomicPtr<()>,
    claim: AtomicUsize,
}

/// The address in `word` now. Until it is protected, its object may be freed at any time.
#[inline(always)]
pub(super) fn peek(word: &Word) -> Option<NonNull<()>> {
    // Acquires the object from the writer's swap. `SeqCst` orders it after this thread's earlier
    // withdrawals, so a late payment meant for one of those can only meet the same object.
    NonNull::new(word.load(SeqCst))
}

#[inline(always)]
fn reading(word: &Word) -> usize {
    ptr::from_ref(word).addr() | READING
}

#[inline(always)]
fn without_paid(object: *mut ()) -> *mut () {
    object.map_addr(|address| address & !PAID)
}

/// The reader's side.
impl HazardSlot {
    #[inline(always)]
    pub(super) fn is_empty(&self) -> bool {
        // Acquires from the withdrawal, which may have been another thread's. That passes it on to
        // a writer that sees the next hazard pointer instead, and to whoever frees the record.
        self.object.load(Acquire).is_null()
    }

    /// Whether `owner` protects `object` here. Only the thread that fills the slot gets a
    /// meaningful answer.
    #[inline(always)]
    pub(super) fn protects(&self, object: NonNull<()>, owner: Owner) -> bool {
        // Relaxed: only this thread can have stored what would match.
        without_paid(self.object.load(Relaxed)) == object.as_ptr()
            && self.claim.load(Relaxed) == owner.0
    }

    /// Publishes `seen`, and returns its object if `word`'s writers will pay for it, or have.
    /// Otherwise a writer came first, and the slot is empty again.
    ///
    /// # Safety
    ///
    /// The slot is empty and this thread has the right to fill it. It peeked `seen` from `word`
    /// after it last filled the slot.
    #[cfg_attr(debug_assertions, inline)]
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) unsafe fn protect(&self, word: &Word, seen: NonNull<()>) -> Option<NonNull<()>> {
        // Released to the load of `claim` in `pay`.
        self.claim.store(reading(word), Release);
        // Pairs with the load in `is_debt_on`.
        self.object.swap(seen.as_ptr(), SeqCst);
        model_seq_cst();
        match peek(word) {
            // This pointer, unlike `seen`, is sure to be to what is at that address now.
            Some(confirmed) if confirmed == seen => Some(confirmed),
            // SAFETY: the hazard pointer was published above, and nothing uses its object.
            _ => NonNull::new(without_paid(unsafe { self.withdraw_unpaid(seen) }.err()?)),
        }
    }

    /// After this the field may move or be dropped, since writers match on the object alone.
    ///
    /// # Safety
    ///
    /// The caller has this slot's hazard pointer, from a `protect` that succeeded.
    #[inline(always)]
    pub(super) unsafe fn assign_to(&self, owner: Owner) {
        // Released to the load of `claim` in `pay`.
        self.claim.store(owner.0, Release);
    }

    /// Empties the slot, unless it has been paid: then it returns the content and leaves it.
    ///
    /// # Safety
    ///
    /// The caller has this slot's hazard pointer, to `object`, and gives it up on success.
    #[inline(always)]
    pub(super) unsafe fn withdraw_unpaid(&self, object: NonNull<()>) -> Result<(), *mut ()> {
        // Releases the reader's uses to `is_debt_on`, or acquires the count from `pay`. A plain
        // store could overwrite a payment, and a store followed by a load could miss one.
        (self.object)
            .compare_exchange(object.as_ptr(), ptr::null_mut(), SeqCst, SeqCst)
            .map(drop)
    }

    /// Empties the slot, and returns whether it was paid. If so, the caller now has that count.
    ///
    /// # Safety
    ///
    /// The caller gives up this slot's hazard pointer, or nobody will use it again.
    #[inline(always)]
    pub(super) unsafe fn withdraw(&self) -> bool {
        // Releases the reader's uses to `is_debt_on`, or acquires the count from `pay`.
        // No `model_seq_cst` follows: that fence would release for the end of a lease, and so hide
        // a wrong ordering there from the models.
        self.object.swap(ptr::null_mut(), SeqCst).addr() & PAID != 0
    }
}

/// The writer's side.
impl HazardSlot {
    /// Whether it has an unpaid hazard pointer to `object`'s address.
    #[inline(always)]
    pub(super) fn is_debt_on(&self, object: HeaderPtr) -> bool {
        // Pairs with the swap in `protect`, and acquires from withdrawals.
        self.object.load(SeqCst) == object.as_ptr()
    }

    /// Pays the debt on `object`, unless it is withdrawn first or is for another word's writers.
    ///
    /// # Safety
    ///
    /// The caller has taken `object` out of `word`, still has that count, and has since seen
    /// [`Self::is_debt_on`] hold.
    #[cold]
    pub(super) unsafe fn pay(&self, word: &Word, object: HeaderPtr) {
        // Acquires from the stores in `protect` and `assign_to`.
        let claim = self.claim.load(Acquire);
        if claim & READING == 0 || claim == reading(word) {
            // SAFETY: the caller's count keeps the object alive. The claim says that the reader
            // has confirmed this object, or expects one of `word`'s type.
            unsafe { self.add_count(object) };
        }
    }

    /// Pays a confirmed debt, whatever its object, so that writers need not see this slot again.
    ///
    /// # Safety
    ///
    /// No other thread is running.
    pub(super) unsafe fn pay_own_debt(&self) {
        let object = self.object.load(Relaxed);
        if !object.is_null() && (object.addr() & PAID | self.claim.load(Relaxed) & READING) == 0 {
            // SAFETY: by the invariant the address is that of a live object's header, and no
            // thread can withdraw it or release the object meanwhile.
            unsafe { self.add_count(HeaderPtr::from_ptr(object)) };
        }
    }

    /// # Safety
    ///
    /// Some count of `object` outlasts the call, and a reader with its address here expects an
    /// object of its type.
    unsafe fn add_count(&self, object: HeaderPtr) {
        let paid = object.as_ptr().map_addr(|address| address | PAID);
        // SAFETY: that other count keeps the object alive.
        unsafe { object.retain() };
        // Releases the count to a withdrawal, or acquires the reader's uses from one.
        if (self.object)
            .compare_exchange(object.as_ptr(), paid, SeqCst, SeqCst)
            .is_err()
        {
            // SAFETY: nobody took the count added above, and the other one outlasts it.
            unsafe { object.release_extra() };
        }
    }
}
