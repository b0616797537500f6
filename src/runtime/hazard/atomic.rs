//! The shared field: a handle that threads read and replace at once.

use std::marker::PhantomData;
use std::mem::{self, ManuallyDrop};
use std::ptr::{self, NonNull};

use super::domain::Domain;
use super::guard::{Guard, Handle};
use super::slot::{self, HazardSlot, Owner, Word};
use super::thread;
use crate::runtime::header::HeaderPtr;
use crate::runtime::sync::atomic::AtomicPtr;
use crate::runtime::sync::atomic::Ordering::{Relaxed, SeqCst};
use crate::runtime::sync::{Backoff, const_fn, model_seq_cst};

/// An `Option<H>` that is read and written atomically.
///
/// # Invariants
///
/// - `word` is null, or the header of an `H` whose count the field owns.
/// - A hazard pointer is published for this field only in the slots that `readers` stands for.
/// - Whatever leaves `word` has its debts in those slots paid before its count is given up.
pub(crate) struct AtomicHandle<H: Handle> {
    word: Word,
    /// A [`Readers`].
    readers: AtomicPtr<Domain>,
    /// `*mut H` makes it invariant: it is written through shared references.
    owns: PhantomData<(H, *mut H)>,
}

/// Where a field's hazard pointers may be. It only ever moves down this list:
///
/// | Word | The writers look through |
/// | --- | --- |
/// | null | nothing, since the field has never been read |
/// | a domain | its shared slots |
/// | that domain, tagged [`Self::IN_RECORDS`] | its shared slots and its records |
///
/// Any of these is also tagged [`Self::EXAMINED`] while the cycle collector looks at the object.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Readers(*mut Domain);

impl Readers {
    const IN_RECORDS: usize = 1;
    const EXAMINED: usize = if cfg!(feature = "collect") { 2 } else { 0 };
    /// Unlike any field's.
    pub(super) const NO_FIELD: Self = Self(ptr::without_provenance_mut(Self::IN_RECORDS));

    fn in_shared_slots(domain: &'static Domain) -> Self {
        Self(ptr::from_ref(domain).cast_mut())
    }

    pub(super) fn in_records(domain: &'static Domain) -> Self {
        Self((Self::in_shared_slots(domain).0).map_addr(|address| address | Self::IN_RECORDS))
    }

    #[inline(always)]
    fn domain(self) -> Option<&'static Domain> {
        // SAFETY: without its tags it is null or a domain, and no domain is ever freed.
        unsafe { self.without(Self::IN_RECORDS | Self::EXAMINED).0.as_ref() }
    }

    #[inline(always)]
    fn without(self, tags: usize) -> Self {
        Self(self.0.map_addr(|address| address & !tags))
    }

    #[inline(always)]
    #[allow(clippy::bad_bit_mask, reason = "the mask is zero without `collect`")]
    fn is_examined(self) -> bool {
        self.0.addr() & Self::EXAMINED != 0
    }

    /// Visits the slots with an unpaid hazard pointer to `object`'s address.
    #[inline(always)]
    fn for_each_debt(self, object: HeaderPtr, visit: impl FnMut(&HazardSlot)) {
        if let Some(domain) = self.domain() {
            let in_records = self.0.addr() & Self::IN_RECORDS != 0;
            // SAFETY: readers with a domain are not `NO_FIELD`. The record is used only in this
            // call, whose visitors are this module's own code.
            let own_record = unsafe { thread::record_for(self) };
            domain.for_each_debt(object, in_records, own_record, visit);
        }
    }
}

/// The address that a field had. Its object may be gone, unless the caller knows better.
#[derive(Clone, Copy)]
pub(crate) struct Address(NonNull<()>);

impl Address {
    #[inline(always)]
    pub(crate) fn header(self) -> HeaderPtr {
        // SAFETY: it is from a field's word, which has only headers.
        unsafe { HeaderPtr::from_ptr(self.0.as_ptr()) }
    }
}

/// What came of [`AtomicHandle::protect_for`].
pub(crate) enum Protection<H: Handle> {
    /// The field is empty.
    Empty,
    /// One of the owner's guards already protects the field's object.
    Existing(Address),
    /// A new hazard pointer of the owner's.
    New(Guard<H>),
    /// The thread is not ready, it has no hazard slot free, or a write came between.
    Declined,
}

#[inline(always)]
fn word_of<H: Handle>(handle: Option<&H>) -> *mut () {
    handle.map_or(ptr::null_mut(), |handle| handle.header().as_ptr())
}

impl<H: Handle> AtomicHandle<H> {
    const_fn! {
        #[inline]
        pub(crate) fn empty() -> Self {
            Self {
                word: Word::new(ptr::null_mut()),
                readers: AtomicPtr::new(ptr::null_mut()),
                owns: PhantomData,
            }
        }
    }

    #[inline]
    pub(crate) fn new(handle: Option<H>) -> Self {
        Self {
            word: Word::new(word_of(ManuallyDrop::new(handle).as_ref())),
            readers: AtomicPtr::new(ptr::null_mut()),
            owns: PhantomData,
        }
    }

    #[inline(always)]
    pub(crate) fn peek(&self) -> Option<Address> {
        slot::peek(&self.word).map(Address)
    }

    #[inline(always)]
    fn readers(&self) -> Readers {
        // Pairs with the update in `enroll`, and acquires the domain from it.
        Readers(self.readers.load(SeqCst))
    }

    /// Moves `readers` on to `wanted`, unless it is there or beyond, or is another domain's.
    #[cold]
    fn enroll(&self, wanted: Readers) {
        let shared = wanted.domain().map(Readers::in_shared_slots);
        let advance = |word: *mut Domain| {
            let now = Readers(word).without(Readers::EXAMINED);
            let wanted = (wanted.0).map_addr(|address| address | word.addr() & Readers::EXAMINED);
            (now.0.is_null() || Some(now) == shared).then_some(wanted)
        };
        // `SeqCst`, so that a writer that misses this is seen by the `protect` that follows.
        let _ = self.readers.try_update(SeqCst, SeqCst, advance);
    }

    /// The domain whose shared slots this field's writers look through.
    #[inline]
    fn domain(&self) -> &'static Domain {
        loop {
            match self.readers().domain() {
                Some(domain) => return domain,
                None => self.enroll(Readers::in_shared_slots(Domain::own())),
            }
        }
    }

    /// Readies this thread and this field for [`Self::protect_for`], as far as that can be done.
    /// It may allocate, and take a lock.
    #[inline(never)]
    pub(crate) fn prepare(&self) {
        let readers = self.readers();
        if readers.domain().is_some_and(|domain| !domain.is_own()) {
            return;
        }
        thread::join();
        let wanted = Readers::in_records(Domain::own());
        if readers != wanted {
            self.enroll(wanted);
        }
    }

    /// Like [`Self::prepare`], and has the thread's record grow if it is full.
    #[inline(never)]
    pub(crate) fn prepare_to_protect(&self) {
        self.prepare();
        // SAFETY: the readers are this field's, and the record is used only here.
        if let Some(record) = unsafe { thread::record_for(self.readers()) } {
            record.grow_if_full();
        }
    }

    /// Protects the object on behalf of `owner`, unless that is done already. It takes a hazard
    /// slot only if `may_add` agrees. It neither allocates nor waits.
    ///
    /// # Safety
    ///
    /// `may_add` runs no users' code, and reads no field.
    #[cfg_attr(debug_assertions, inline)]
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) unsafe fn protect_for(
        &self,
        owner: Option<Owner>,
        may_add: impl FnOnce() -> bool,
    ) -> Protection<H> {
        let Some(seen) = slot::peek(&self.word) else {
            return Protection::Empty;
        };
        // SAFETY: the readers are this field's. Only a slot that is filled here is used later.
        let Some(record) = (unsafe { thread::record_for(self.readers()) }) else {
            return Protection::Declined;
        };
        if owner.is_some_and(|owner| record.protects(seen, owner)) {
            return Protection::Existing(Address(seen));
        }
        if may_add()
            && let Some(slot) = record.empty_slot(seen)
            // SAFETY: the slot is empty and this thread's, which has filled none since the peek.
            && let Some(object) = unsafe { slot.protect(&self.word, seen) }
        {
            // SAFETY: `protect` succeeded, in a record that this field's writers scan.
            let guard = unsafe {
                slot.assign_to(owner.unwrap_or(Owner::NOBODY));
                Guard::<H>::new(slot, object)
            };
            guard.barrier();
            return Protection::New(guard);
        }
        Protection::Declined
    }

    /// Protects the object. `None` if the field is empty, or if this read has to count.
    #[inline(always)]
    pub(crate) fn protect(&self) -> Option<Guard<H>> {
        // SAFETY: the closure does nothing.
        match unsafe { self.protect_for(None, || true) } {
            Protection::New(guard) => Some(guard),
            _ => None,
        }
    }

    /// Returns a counted handle. A thread's first call may allocate, and take a lock.
    #[cfg_attr(debug_assertions, inline)]
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn load(&self) -> Option<H> {
        self.try_load().unwrap_or_else(|| self.load_slowly())
    }

    /// `None` if the thread or the field is not ready.
    #[inline(always)]
    fn try_load(&self) -> Option<Option<H>> {
        // SAFETY: the readers are this field's, so its writers scan the record, which is this
        // thread's and is used only here. The brief slot is empty between calls.
        unsafe { Some(self.load_through(&thread::record_for(self.readers())?.brief)) }
    }

    #[inline(never)]
    fn load_slowly(&self) -> Option<H> {
        self.peek()?;
        self.prepare();
        self.try_load().unwrap_or_else(|| self.load_shared())
    }

    /// Returns a counted handle, using no state of the thread's. It never waits or runs a
    /// destructor. After [`prepare`](super::prepare), it allocates only if more such reads are
    /// under way at once than ever before, and more than 64.
    #[inline]
    pub(crate) fn load_shared(&self) -> Option<H> {
        self.peek()?;
        let lease = self.domain().shared.lease();
        // SAFETY: a leased slot is empty and ours to fill, and it is in this field's domain.
        unsafe { self.load_through(&lease) }
    }

    /// # Safety
    ///
    /// `slot` is empty, this thread has the right to fill it, and this field's writers see it.
    #[cfg_attr(debug_assertions, inline)]
    #[cfg_attr(not(debug_assertions), inline(always))]
    unsafe fn load_through(&self, slot: &HazardSlot) -> Option<H> {
        loop {
            // SAFETY: the caller vouches for the slot, which each round leaves empty. The guard
            // ends here, while the field is borrowed.
            unsafe {
                if let Some(object) = slot.protect(&self.word, slot::peek(&self.word)?) {
                    let handle = Guard::<H>::new(slot, object).into_counted();
                    handle.barrier();
                    return Some(handle);
                }
            }
        }
    }

    /// Shows `look` the handle, unless a reader has it. The barrier is not called.
    ///
    /// A writer waits for the look to end, so `look` must be short and run no users' code. Paying
    /// for it, as for a read, would leave the writer with a handle that is not the only one.
    #[cfg(feature = "collect")]
    #[inline]
    pub(crate) fn examine(&self, look: impl FnOnce(&H)) {
        struct Examining<'a>(&'a AtomicPtr<Domain>);
        impl Drop for Examining<'_> {
            #[inline]
            fn drop(&mut self) {
                let untag = |word| Readers(word).without(Readers::EXAMINED).0;
                // Releases the look to the loads of `readers` in `take_over` and `settle`.
                self.0.update(SeqCst, Relaxed, untag);
            }
        }
        let tag = |word: *mut Domain| {
            let tagged = word.map_addr(|address| address | Readers::EXAMINED);
            (tagged != word).then_some(tagged)
        };
        // `SeqCst`, so that a writer that misses the tag is seen by the second peek.
        if self.peek().is_none() || self.readers.try_update(SeqCst, Relaxed, tag).is_err() {
            return;
        }
        let _examining = Examining(&self.readers);
        model_seq_cst();
        let Some(header) = self.peek().map(Address::header) else {
            return;
        };
        let mut in_use = false;
        self.readers().for_each_debt(header, |_| in_use = true);
        if !in_use {
            // SAFETY: it is an `H`'s header, and the handle is not dropped. A writer that takes it
            // out sees the tag, and keeps the field's count until the tag is gone.
            look(&ManuallyDrop::new(unsafe { H::from_header(header) }));
        }
    }

    #[inline(always)]
    pub(crate) fn swap(&self, new: Option<H>) -> Option<H> {
        // Releases the object to `peek`. `SeqCst` pairs with `HazardSlot::protect`.
        let old = (self.word).swap(word_of(ManuallyDrop::new(new).as_ref()), SeqCst);
        // SAFETY: this exchange took `old` out of the field, so its count is this thread's.
        unsafe { self.take_over(old) }
    }

    /// Stores `new` if the field has `current`'s object, and returns what it had. If not, gives
    /// `new` back.
    #[inline]
    pub(crate) fn compare_exchange(
        &self,
        current: Option<&H>,
        new: Option<H>,
    ) -> Result<Option<H>, Option<H>> {
        let (from, to) = (word_of(current), word_of(new.as_ref()));
        // Releases the object to `peek`. `SeqCst` pairs with `HazardSlot::protect`.
        let Ok(old) = self.word.compare_exchange(from, to, SeqCst, Relaxed) else {
            return Err(new);
        };
        mem::forget(new);
        // SAFETY: this exchange took `old` out of the field, so its count is this thread's.
        Ok(unsafe { self.take_over(old) })
    }

    #[inline]
    pub(crate) fn into_inner(self) -> Option<H> {
        let this = ManuallyDrop::new(self);
        // SAFETY: the field is never used again, so its object leaves it here.
        unsafe { this.take_over(this.word.load(Relaxed)) }
    }

    /// Pays the debts on `object`, and waits for the collector to finish looking at it.
    ///
    /// # Safety
    ///
    /// The caller has taken `object` out of the word, and still has that count.
    #[inline(never)]
    unsafe fn settle(&self, mut readers: Readers, object: HeaderPtr) {
        // SAFETY: the caller has that count, and only slots with a debt on `object` are visited.
        readers.for_each_debt(object, |slot| unsafe { slot.pay(&self.word, object) });
        let mut backoff = Backoff::default();
        while readers.is_examined() {
            backoff.wait();
            readers = self.readers();
        }
    }

    /// Takes over the field's count, once its uncounted readers have counts of their own.
    ///
    /// # Safety
    ///
    /// The caller has just taken `old` out of this field's word.
    #[inline(always)]
    unsafe fn take_over(&self, old: *mut ()) -> Option<H> {
        let header = Address(NonNull::new(old)?).header();
        model_seq_cst();
        let readers = self.readers();
        // SAFETY: by the invariant it is an `H`'s header, and the field's count is now ours.
        let handle = unsafe {
            if !readers.0.is_null() {
                self.settle(readers, header);
            }
            H::from_header(header)
        };
        handle.barrier();
        Some(handle)
    }
}

impl<H: Handle> Drop for AtomicHandle<H> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the field is never used again, so its object leaves it here.
        drop(unsafe { self.take_over(self.word.load(Relaxed)) });
    }
}
