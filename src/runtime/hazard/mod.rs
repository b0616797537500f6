//! The handshake that lets a thread use a slot's object without counting.
//!
//! A reader *announces* the object's address and then checks that the slot still holds it. A
//! writer takes the object out of the slot and then *settles*: it looks for announcements of that
//! address, and pays each one a real count. Both sides write and then read with `SeqCst`, so at
//! least one sees the other. Neither ever waits.
//!
//! An address picks one bucket in each reader's table, so a writer's work does not depend on how
//! much has been read.

use std::cell::Cell;
use std::ptr::{self, NonNull};

use crate::runtime::header::HeaderPtr;
use crate::runtime::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use crate::runtime::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};
use crate::runtime::sync::{MODEL, Mutex, at_exit, global, local, model_seq_cst};

/// A slot's word: null, or a [`HeaderPtr`] of which the slot holds one count.
pub(crate) type Source = AtomicPtr<()>;

const BUCKET_BITS: u32 = if MODEL { 0 } else { 10 };
/// Two, so that a pool can announce what the pool around it has announced.
const WAYS: usize = if MODEL { 1 } else { 2 };

/// Objects this far apart have different buckets.
const SMALLEST_BLOCK: usize = 16;
/// Readers are made this many at a time, side by side, so that a writer walks them quickly.
const ROW: usize = if MODEL { 1 } else { 16 };

/// In a place's `object`: a writer has added a count, which whoever withdraws must release.
const PAID: usize = 1;
/// In a place's `claim`: the rest is the address of the slot being read.
const READING: usize = 1;

/// Room for one announcement.
///
/// # Invariants
///
/// - Only the holder of its reader fills it, only a writer marks it [`PAID`], and only the owner
///   of the announcement, on any thread, empties it.
/// - Until an announcement is confirmed, its address may be stale and by now another object's.
///   `claim` then names the slot, and only that slot's writers pay. So a payment is always for
///   an object of the type that the reader expects.
#[derive(Default)]
pub(crate) struct Place {
    object: AtomicPtr<()>,
    claim: AtomicUsize,
}

/// The places where one object may be announced.
#[derive(Default)]
pub(crate) struct Bucket([Place; WAYS]);

/// One holder's announcements. Readers are reused and never freed, so an announcement may stay
/// in its place after the thread that made it has gone.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct Reader {
    /// For the moment between reading an address and retaining it. It is empty between calls.
    brief: Place,
    /// Empty in a reader that only ever counts.
    buckets: Box<[Bucket]>,
    /// Varies the hash, so that one object's buckets are not all in one set of the writer's cache.
    salt: usize,
    held: AtomicBool,
    next: AtomicPtr<Reader>,
}

global! {
    static READERS: AtomicPtr<Reader> = AtomicPtr::new(ptr::null_mut());
}

global! {
    static UNUSED: Mutex<&'static mut [Reader]> = Mutex::new(&mut []);
}

local! {
    static THIS_THREAD: Cell<Option<&'static Reader>> = Cell::new(None);
}

/// The object that a slot holds now. Until it is announced, it may be freed at any time.
#[inline(always)]
pub(crate) fn peek(source: &Source) -> Option<HeaderPtr> {
    // Acquires the object from the writer's swap. `SeqCst` orders it after this thread's earlier
    // withdrawals, so a late payment meant for one of those can only meet the same object.
    let object = NonNull::new(source.load(SeqCst))?;
    // SAFETY: a source holds heads.
    Some(unsafe { HeaderPtr::from_ptr(object.as_ptr()) })
}

impl Place {
    /// Announces `object`, just peeked from `source`, in this empty place.
    ///
    /// Returns the object, which now lives until the announcement is withdrawn; or `None`, with
    /// the place empty again, if a writer got there first.
    #[cfg_attr(debug_assertions, inline)]
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn announce(&self, source: &Source, object: HeaderPtr) -> Option<HeaderPtr> {
        // Released to the load of `claim` in `settle`.
        self.claim.store(reading(source), Release);
        // Pairs with the load of `object` in `settle`.
        self.object.swap(object.as_ptr(), SeqCst);
        model_seq_cst();
        match peek(source) {
            // This pointer, unlike `object`, is sure to be to what is at that address now.
            Some(confirmed) if confirmed == object => Some(confirmed),
            _ => self.withdraw_unless_paid(object).err(),
        }
    }

    /// Passes a confirmed announcement to `owner`, so that it may outlast the slot's address.
    #[inline(always)]
    pub(crate) fn assign_to(&self, owner: usize) {
        // Released to the load of `claim` in `settle`.
        self.claim.store(owner, Release);
    }

    /// Empties the place, unless it has been paid: then it returns the object and leaves it.
    #[inline(always)]
    pub(crate) fn withdraw_unless_paid(&self, object: HeaderPtr) -> Result<(), HeaderPtr> {
        // Releases the reader's uses to `settle`, or acquires the count that `settle` paid.
        let result = self
            .object
            .compare_exchange(object.as_ptr(), ptr::null_mut(), SeqCst, SeqCst);
        model_seq_cst();
        result.map(drop).map_err(unmarked)
    }

    /// Empties the place. Returns the object if it was paid: the caller now has that count.
    #[inline(always)]
    pub(crate) fn withdraw(&self) -> Option<HeaderPtr> {
        // As in `withdraw_unless_paid`.
        let old = self.object.swap(ptr::null_mut(), SeqCst);
        model_seq_cst();
        (old.addr() & PAID != 0).then(|| unmarked(old))
    }

    /// # Safety
    ///
    /// As for [`settle`].
    #[cold]
    unsafe fn pay(&self, source: &Source, object: HeaderPtr) {
        // Acquires from the stores in `announce` and `assign_to`.
        let claim = self.claim.load(Acquire);
        if claim & READING != 0 && claim != reading(source) {
            return;
        }
        let paid = object.as_ptr().map_addr(|address| address | PAID);
        // SAFETY: the caller's count keeps the object, and so outlasts the one added here.
        unsafe {
            object.retain();
            // Releases the count to a withdrawal, or acquires the reader's uses from one.
            if self
                .object
                .compare_exchange(object.as_ptr(), paid, SeqCst, SeqCst)
                .is_err()
            {
                object.release_extra();
            }
        }
    }
}

#[inline(always)]
fn reading(source: &Source) -> usize {
    ptr::from_ref(source).addr() | READING
}

#[inline(always)]
fn unmarked(object: *mut ()) -> HeaderPtr {
    // SAFETY: a place that is not empty holds a head, perhaps marked.
    unsafe { HeaderPtr::from_ptr(object.map_addr(|address| address & !PAID)) }
}

impl Bucket {
    /// Whether `owner` has `object` announced here.
    #[inline(always)]
    pub(crate) fn has(&self, object: HeaderPtr, owner: usize) -> bool {
        // Relaxed: only this thread can have stored what would match.
        self.0.iter().any(|place| {
            place.object.load(Relaxed).addr() & !PAID == object.as_ptr().addr()
                && place.claim.load(Relaxed) == owner
        })
    }

    #[inline(always)]
    pub(crate) fn empty_place(&self) -> Option<&Place> {
        // Acquires from the withdrawal, which may have been another thread's, and passes it on
        // to a writer that sees the next announcement instead.
        self.0
            .iter()
            .find(|place| place.object.load(Acquire).is_null())
    }

    /// Whether it will stay full for as long as `owner` keeps its announcements.
    pub(crate) fn is_full_of(&self, owner: usize) -> bool {
        self.empty_place().is_none()
            && self
                .0
                .iter()
                .all(|place| place.claim.load(Relaxed) == owner)
    }
}

/// The right to announce in a reader.
pub(crate) struct Hold(&'static Reader);

impl Hold {
    /// A reader that only counts, for a pool that must not set one up when it first reads.
    pub(crate) fn for_counting() -> Self {
        Self::with_buckets(0)
    }

    fn with_buckets(buckets: usize) -> Self {
        // Acquires the places from the store in `drop`.
        let take = |reader: &&Reader| {
            reader.buckets.len() == buckets
                && !reader.held.load(Relaxed)
                && !reader.held.swap(true, Acquire)
        };
        if let Some(reader) = readers().find(take) {
            return Self(reader);
        }
        let reader = {
            let mut unused = UNUSED.lock();
            if unused.is_empty() {
                *unused = Vec::from_iter((0..ROW).map(|_| Reader::default())).leak();
            }
            unused.split_off_first_mut().expect("it is not empty")
        };
        reader.buckets = (0..buckets).map(|_| Bucket::default()).collect();
        reader.salt = ptr::from_mut(reader).addr() / 2;
        reader.held = AtomicBool::new(true);
        let reader = &*reader;
        // `SeqCst`, so that a writer that misses the reader is seen by its first announcement.
        READERS.update(SeqCst, Relaxed, |first| {
            reader.next.store(first, Relaxed);
            ptr::from_ref(reader).cast_mut()
        });
        Self(reader)
    }

    /// Reads a slot, and returns its object with a count added.
    #[inline]
    pub(crate) fn load(&self, source: &Source) -> Option<HeaderPtr> {
        self.0.load(source)
    }

    /// Shows `look` the slot's object, unless a reader has it or a writer is replacing it.
    /// Returns the object if a writer paid for the look: the caller then has that count.
    #[cfg(feature = "collect")]
    pub(crate) fn examine(
        &self,
        source: &Source,
        look: impl FnOnce(HeaderPtr),
    ) -> Option<HeaderPtr> {
        let own = &self.0.brief;
        let object = own.announce(source, peek(source)?)?;
        let mut in_use = false;
        for_each_announcement(object, |place| in_use |= !ptr::eq(place, own));
        if !in_use {
            look(object);
        }
        own.withdraw()
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        // Releases the places to the swap in `with_buckets`.
        self.0.held.store(false, Release);
    }
}

impl Reader {
    #[inline(always)]
    fn bucket(&self, object: HeaderPtr) -> Option<&Bucket> {
        // Neighbouring objects get neighbouring buckets, which the processor fetches ahead.
        // Folding in the higher bits spreads objects that are far apart.
        let key = object.as_ptr().addr().wrapping_add(self.salt) / SMALLEST_BLOCK;
        self.buckets
            .get((key ^ (key >> BUCKET_BITS)) & ((1 << BUCKET_BITS) - 1))
    }

    #[cfg_attr(debug_assertions, inline)]
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn load(&self, source: &Source) -> Option<HeaderPtr> {
        loop {
            if let Some(object) = self.brief.announce(source, peek(source)?) {
                // SAFETY: the announcement keeps the object until it has been retained, and
                // that count then outlasts a paid one.
                unsafe {
                    object.retain();
                    if let Some(paid) = self.brief.withdraw() {
                        paid.release_extra();
                    }
                }
                return Some(object);
            }
        }
    }
}

#[inline(always)]
fn readers() -> impl Iterator<Item = &'static Reader> {
    // SAFETY: the list holds leaked readers, published by the update in `with_buckets`.
    let follow = |link: *mut Reader| unsafe { link.as_ref() };
    std::iter::successors(follow(READERS.load(SeqCst)), move |reader| {
        follow(reader.next.load(Relaxed))
    })
}

/// This thread's bucket for `object`, once [`join`] has given the thread a reader.
#[inline(always)]
pub(crate) fn bucket(object: HeaderPtr) -> Option<&'static Bucket> {
    THIS_THREAD.with(Cell::get)?.bucket(object)
}

/// Gives this thread a reader, unless its exit work has already run.
#[inline]
pub(crate) fn join() {
    #[cold]
    fn first_time() {
        if at_exit(|| drop(THIS_THREAD.with(Cell::take).map(Hold))) {
            let hold = std::mem::ManuallyDrop::new(Hold::with_buckets(1 << BUCKET_BITS));
            THIS_THREAD.with(|reader| reader.set(Some(hold.0)));
        }
    }
    if THIS_THREAD.with(Cell::get).is_none() {
        first_time();
    }
}

/// Reads a slot, and returns its object with a count added.
#[cfg_attr(debug_assertions, inline)]
#[cfg_attr(not(debug_assertions), inline(always))]
pub(crate) fn load(source: &Source) -> Option<HeaderPtr> {
    #[cold]
    fn without_a_reader(source: &Source) -> Option<HeaderPtr> {
        join();
        match THIS_THREAD.with(Cell::get) {
            Some(reader) => reader.load(source),
            None => Hold::for_counting().load(source),
        }
    }
    match THIS_THREAD.with(Cell::get) {
        Some(reader) => reader.load(source),
        None => without_a_reader(source),
    }
}

/// Turns every announcement of `object` that `source` answers for into a count.
///
/// # Safety
///
/// The caller holds a count of `object`.
#[inline]
pub(crate) unsafe fn settle(source: &Source, object: HeaderPtr) {
    // SAFETY: the caller's duty.
    for_each_announcement(object, |place| unsafe { place.pay(source, object) });
}

/// Visits the places where `object` is announced and unpaid.
#[inline(always)]
fn for_each_announcement(object: HeaderPtr, mut visit: impl FnMut(&Place)) {
    model_seq_cst();
    let mut check = |place: &Place| {
        // Pairs with the swap in `announce`, and acquires from withdrawals.
        if place.object.load(SeqCst) == object.as_ptr() {
            visit(place);
        }
    };
    for reader in readers() {
        check(&reader.brief);
        if let Some(bucket) = reader.bucket(object) {
            bucket.0.iter().for_each(&mut check);
        }
    }
}
