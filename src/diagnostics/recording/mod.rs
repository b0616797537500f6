//! The probes with diagnostics on.

pub(super) mod scope;
pub(super) mod tally;
pub(super) mod zombies;

use std::alloc::Layout;
use std::any::type_name;
use std::cell::Cell;
use std::panic::Location;
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicPtr, AtomicU64};

use crate::runtime::hooks::{Manual, Site};
use scope::Scope;
use tally::AllocationSite;
use zombies::{Cause, Death};

/// What is being made, and where.
pub(crate) struct Origin(Option<&'static AllocationSite>);

impl Origin {
    /// The crate's own boxes, which no report shows.
    pub(crate) const INTERNAL: Self = Self(None);

    #[inline]
    #[track_caller]
    pub(crate) fn here<T: ?Sized>() -> Self {
        Self(Some(AllocationSite::of(
            type_name::<T>(),
            Location::caller(),
        )))
    }
}

/// An object's history.
pub(crate) struct Record {
    maker: Option<&'static AllocationSite>,
    bytes: usize,
    /// The leak check that was running on the thread that made it.
    scope: Option<Arc<Scope>>,
    /// Null while it lives. Then a box, or [`UNEXAMINED`] if zombies were off.
    death: AtomicPtr<Death>,
    /// How many deferred releases it has, in the low half. The high half counts changes.
    pending: AtomicU64,
}

const UNEXAMINED: *mut Death = ptr::dangling_mut();
const CHANGE: u64 = 1 << 32;

impl Record {
    /// A block of `bytes` has been allocated.
    pub(crate) fn born(Origin(maker): Origin, bytes: usize) -> Self {
        Self {
            maker,
            bytes,
            scope: maker.and_then(|maker| {
                maker.add(bytes);
                Scope::add_to_current(maker, bytes)
            }),
            death: AtomicPtr::default(),
            pending: AtomicU64::new(0),
        }
    }

    /// The value has been dropped or moved out, or will never be written.
    pub(crate) fn died(&self) {
        let Some(maker) = self.maker.filter(|_| self.death.load(Relaxed).is_null()) else {
            return;
        };
        maker.remove(self.bytes);
        if let Some(scope) = &self.scope {
            scope.remove(maker, self.bytes);
        }
        let death = Death::examine(NonNull::from(self).addr());
        // Releases the box to the load in `check`.
        self.death
            .store(death.map_or(UNEXAMINED, Box::into_raw), Release);
    }

    /// The block is about to be freed. Returns true if the quarantine has taken it instead.
    ///
    /// # Safety
    ///
    /// The caller has the memory: `block`, of `layout`, with `this` in it.
    pub(crate) unsafe fn hold_back(
        this: NonNull<Self>,
        block: NonNull<u8>,
        layout: Layout,
    ) -> bool {
        // SAFETY: the caller's duty. The record is dropped once: here, or by the quarantine.
        unsafe {
            this.as_ref().died();
            let held =
                this.as_ref().examined().is_some() && zombies::quarantine(this, block, layout);
            if !held {
                this.drop_in_place();
            }
            held
        }
    }

    fn examined(&self) -> Option<&Death> {
        // Acquires from the store in `died`.
        let death = Some(self.death.load(Acquire)).filter(|&death| death != UNEXAMINED)?;
        // SAFETY: anything else is null, or a box that the record owns.
        unsafe { death.as_ref() }
    }

    /// Panics if `call` is on a dead object, or would take a count that a pool is owed.
    #[track_caller]
    pub(crate) fn check(&self, call: Manual, count: impl Fn() -> usize) {
        let Some(maker) = self.maker else { return };
        let (verb, spends) = match call {
            Manual::Retain => ("retain", false),
            Manual::Release => ("release", true),
            Manual::Autorelease => ("autorelease", true),
            Manual::RetainCount => ("retain_count", false),
            Manual::FromRaw => ("from_raw", false),
        };
        let (name, made, here) = (maker.type_name, maker.site, Location::caller());
        if !self.death.load(Relaxed).is_null() {
            let died = self
                .examined()
                .map_or("while zombies were off".into(), Death::to_string);
            panic!(
                "zombie: {verb} of a dead {name}\n  called at {here}\n  made at {made}\n  \
                 died {died}"
            );
        }
        if !spends {
            return;
        }
        // Other threads may defer and send releases meanwhile, so the two are read as a pair.
        let (count, pending) = loop {
            let (before, count) = (self.pending.load(SeqCst), count());
            std::sync::atomic::fence(SeqCst);
            if self.pending.load(SeqCst) == before {
                break (count, before as u32 as usize);
            }
        };
        assert!(
            count > pending,
            "over-release: {verb} of a {name} whose count is {count}, with {pending} release(s) \
             pending in pools; it was not carried out\n  called at {here}\n  made at {made}"
        );
    }

    /// Runs `release`, and names the caller's line if the object dies of it.
    #[track_caller]
    pub(crate) fn released_by_caller(this: NonNull<Self>, release: impl FnOnce()) {
        Cause::Release(Location::caller()).during(this.addr(), release);
    }
}

impl Drop for Record {
    fn drop(&mut self) {
        if self.examined().is_some() {
            // SAFETY: it is the box that `died` made.
            drop(unsafe { Box::from_raw(*self.death.get_mut()) });
        }
    }
}

/// What an entry is for, and where it was added.
#[derive(Clone, Copy)]
pub(crate) struct EntryMetadata {
    pub(crate) added: Option<(&'static str, Site)>,
    record: Option<NonNull<Record>>,
}

impl EntryMetadata {
    pub(crate) const NONE: Self = Self {
        added: None,
        record: None,
    };

    /// The caller is putting off a release of a `T`, whose record this is if it has one.
    ///
    /// # Safety
    ///
    /// The count to be released keeps that record allocated.
    #[inline]
    #[track_caller]
    pub(crate) unsafe fn deferred<T: ?Sized>(
        record: impl FnOnce() -> Option<NonNull<Record>>,
    ) -> Self {
        let record = record();
        if let Some(record) = record {
            // SAFETY: the caller's duty.
            unsafe { record.as_ref() }
                .pending
                .fetch_add(CHANGE + 1, SeqCst);
        }
        let added = Some((type_name::<T>(), Location::caller()));
        Self { added, record }
    }

    /// Runs `release`, on behalf of the pool opened at `pool` or else of a handle.
    ///
    /// # Safety
    ///
    /// The count that [`EntryMetadata::deferred`] was told of is still held, and this is called once.
    #[inline]
    pub(crate) unsafe fn send(self, pool: impl FnOnce() -> Option<Site>, release: impl FnOnce()) {
        let (Some(record), Some((_, added))) = (self.record, self.added) else {
            return release();
        };
        // SAFETY: the caller's duty.
        unsafe { record.as_ref() }
            .pending
            .fetch_add(CHANGE - 1, SeqCst);
        match pool() {
            Some(pool) => Cause::Drain { pool, added }.during(record.addr(), release),
            None => release(),
        }
    }
}

/// The most entries that a pool has had.
pub(crate) struct HighWater(pub(crate) Cell<usize>);

impl HighWater {
    pub(crate) const fn new() -> Self {
        Self(Cell::new(0))
    }

    #[inline]
    pub(crate) fn reach(&self, len: usize) {
        self.0.update(|most| most.max(len));
    }

    #[inline]
    pub(crate) fn reset(&self) {
        self.0.set(0);
    }
}
