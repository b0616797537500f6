//! The diagnostics hooks with the feature on: what is recorded as objects are made and die.
//!
//! Every block has a [`Record`] in its header. The reports read the tables that records update.
//!
//! ```text
//! block: [ Record | counts | value ]
//!           |--> AllocationSite   one line that makes one type, and its tallies    sites, tally
//!           |--> Scope            the leak check that saw it made, if any          scope
//!           '--> Death            how it died, if zombies were on                  death
//! ```
//!
//! A *zombie* is a dead object whose block waits in the *quarantine* instead of being freed
//! ([`zombies`]), so that its record can still be read.
//!
//! An object may die in another copy of the crate, after the shared library that made it has been
//! unloaded. So whatever a record leads to is on the heap and counted, with no pointer to a
//! static, a vtable or a literal. Every lock here is a [`lock::Lock`], which is safe across `fork`.

mod death;
mod lock;
pub(super) mod scope;
pub(super) mod sites;
pub(super) mod tally;
mod thread;
mod unwind;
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
use death::{Cause, Death};
pub(crate) use lock::at_fork;
use scope::Scope;
use sites::{AllocationSite, SiteRef};
pub(crate) use thread::ThreadState;

/// Frees what only this copy of the crate refers to, before its library is unloaded.
pub(crate) fn before_unload() {
    zombies::free_all();
    sites::forget_all();
}

/// What is being made, and where.
pub(crate) struct Origin(Option<SiteRef>);

impl Origin {
    /// The crate's own boxes, which no report shows.
    pub(crate) const INTERNAL: Self = Self(None);

    #[inline]
    #[track_caller]
    pub(crate) fn here<T: ?Sized>() -> Self {
        Self(Some(AllocationSite::of((
            type_name::<T>(),
            Location::caller(),
        ))))
    }
}

/// An object's history.
pub(crate) struct Record {
    /// `None` for the crate's own boxes.
    site: Option<SiteRef>,
    bytes: usize,
    /// The leak check that was running on the thread that made it.
    scope: Option<Arc<Scope>>,
    /// # Invariants
    ///
    /// Null while the object lives. Then a box that the record owns, or [`UNEXAMINED`] if zombies
    /// were off.
    death: AtomicPtr<Death>,
    /// How many deferred releases it has, in the low half. The high half counts changes.
    pending: AtomicU64,
}

const UNEXAMINED: *mut Death = ptr::dangling_mut();
/// One more in the high half of `pending`.
const CHANGE: u64 = 1 << 32;

impl Record {
    /// A block of `bytes` has been allocated.
    pub(crate) fn born(Origin(site): Origin, bytes: usize) -> Self {
        Self {
            bytes,
            scope: site.as_ref().and_then(|site| {
                site.add(bytes);
                Scope::add_to_current(site, bytes)
            }),
            site,
            death: AtomicPtr::default(),
            pending: AtomicU64::new(0),
        }
    }

    /// The value has been dropped or moved out, or will never be written.
    pub(crate) fn died(&self) {
        let Some(site) = self.site.as_ref().filter(|_| !self.is_dead()) else {
            return;
        };
        site.remove(self.bytes);
        if let Some(scope) = &self.scope {
            scope.remove(site, self.bytes);
        }
        let death = Death::examine(NonNull::from(self).addr());
        // Release pairs with the load in `examined`, and publishes the box.
        self.death
            .store(death.map_or(UNEXAMINED, Box::into_raw), Release);
    }

    /// The block is about to be freed. Returns true if the quarantine has taken it instead.
    ///
    /// # Safety
    ///
    /// The caller owns `block`, which came from the heap with `layout` and contains `this`. It
    /// does not use the record again, nor the block if this returns true.
    pub(crate) unsafe fn quarantine(
        this: NonNull<Self>,
        block: NonNull<u8>,
        layout: Layout,
    ) -> bool {
        // SAFETY: the caller owns the block, so the record is live and nothing else uses it. It is
        // dropped once: by the quarantine if that takes it, and otherwise here.
        unsafe {
            this.as_ref().died();
            let history = this.as_ref().examined().map(Death::bytes);
            let taken =
                history.is_some_and(|bytes| zombies::quarantine(this, block, layout, bytes));
            if !taken {
                this.drop_in_place();
            }
            taken
        }
    }

    fn is_dead(&self) -> bool {
        // Relaxed: it does not follow the pointer.
        !self.death.load(Relaxed).is_null()
    }

    fn examined(&self) -> Option<&Death> {
        // Acquire pairs with the store in `died`.
        let death = Some(self.death.load(Acquire)).filter(|&death| death != UNEXAMINED)?;
        // SAFETY: by the invariant it is null, or a box that lives as long as the record.
        unsafe { death.as_ref() }
    }

    /// Panics if `call` is on a dead object, or would take a count that a pool is owed.
    #[track_caller]
    pub(crate) fn check(&self, call: Manual, count: impl Fn() -> usize) {
        let Some(site) = &self.site else { return };
        let (verb, spends) = match call {
            Manual::Retain => ("retain", false),
            Manual::Release => ("release", true),
            Manual::Autorelease => ("autorelease", true),
            Manual::RetainCount => ("retain_count", false),
            Manual::FromRaw => ("from_raw", false),
        };
        let (name, made, here) = (&site.type_name, &site.line, Location::caller());
        if self.is_dead() {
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
        // Other threads may defer and send releases meanwhile, so the two are read as a pair: a
        // seqlock, whose writers are the SeqCst updates in `EntryMetadata`.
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
            // SAFETY: `examined` found a box, which by the invariant the record owns.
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
            // SAFETY: the caller still owns the count, so the record is allocated.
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
    /// The count that [`EntryMetadata::deferred`] was told of has not been released, and this
    /// is called once.
    #[inline]
    pub(crate) unsafe fn send(self, pool: impl FnOnce() -> Option<Site>, release: impl FnOnce()) {
        let (Some(record), Some((_, added))) = (self.record, self.added) else {
            return release();
        };
        // SAFETY: the count has not been released yet, so the record is allocated.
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
