//! The collector's references to tracked objects, and the one way from them to a value.

use std::alloc::Layout;
use std::borrow::Borrow;
use std::ops::Range;
use std::ptr::NonNull;

use super::graph::Graph;
use super::{Trace, Unlinked};
use crate::Retained;
use crate::runtime::header::{Counts, HeaderPtr, Mark};
use crate::runtime::hooks::Origin;
use crate::runtime::sync::atomic::{Ordering, fence};

/// A tracked object, alive or dead. Dropping the entry frees the block of an abandoned object.
/// Any other object stays valid, but is never collected, and its block is never freed.
///
/// # Invariants
///
/// - It owns the collector's weak reference, so the block is allocated and has a mark.
/// - Unless it is inside an [`Orphan`], this thread may use and drop the value.
pub(super) struct Entry(NonNull<dyn Trace>);

impl Entry {
    #[inline(always)]
    pub(super) fn new<T: Trace>(origin: Origin, value: T) -> (Retained<T>, Self) {
        let header = HeaderPtr::allocate_tracked(origin, Layout::new::<T>(), true);
        let place = header.value().cast();
        // SAFETY: the block was made for a `T`, with the handle's reference and the entry's.
        unsafe {
            place.write(value);
            (Retained::from_value_ptr(place), Self(place))
        }
    }

    /// An object with no value yet. The header comes with one weak reference.
    #[inline]
    pub(super) fn unborn<T: Trace>(origin: Origin) -> (HeaderPtr, Self) {
        let header = HeaderPtr::allocate_tracked(origin, Layout::new::<T>(), false);
        (header, Self(header.value().cast::<T>()))
    }

    #[inline(always)]
    pub(super) fn header(&self) -> HeaderPtr {
        // SAFETY: the entry's weak reference keeps the block allocated.
        unsafe { HeaderPtr::of(self.0) }
    }

    #[inline(always)]
    fn mark(&self) -> &Mark {
        // SAFETY: the entry's weak reference keeps the block, which is a tracked object's.
        unsafe { self.header().mark() }
    }

    #[inline(always)]
    fn counts(&self) -> &Counts {
        // SAFETY: the entry's weak reference keeps the block allocated.
        unsafe { self.header().counts() }
    }

    #[inline(always)]
    pub(super) fn is_alive(&self) -> bool {
        self.counts().tracked_strong() != 0
    }

    /// Whether the object has no handle left, strong or weak.
    #[inline(always)]
    pub(super) fn is_abandoned(&self) -> bool {
        self.counts().is_abandoned()
    }

    /// Tells the object its position in the batch, by which a scan recognises handles to it.
    #[inline(always)]
    pub(super) fn set_index(&self, index: usize) {
        self.mark().set_index(index as u32);
    }

    /// Lets garbage that has outlived the destructors upgrade again.
    pub(super) fn unmark(&self) {
        self.mark().unmark();
    }
}

impl Drop for Entry {
    #[inline]
    fn drop(&mut self) {
        if self.is_abandoned() {
            // SAFETY: the entry's weak reference is the only one, and ends here.
            unsafe { self.header().free_tracked() };
        }
    }
}

/// The entry of an object that any thread may collect.
#[repr(transparent)]
pub(super) struct SharedEntry(Entry);

// SAFETY: the value is `Send` and `Sync`, as `new` requires.
unsafe impl Send for SharedEntry {}

impl SharedEntry {
    /// # Safety
    ///
    /// The value's type is `Send` and `Sync`.
    #[inline(always)]
    pub(super) unsafe fn new(entry: Entry) -> Self {
        Self(entry)
    }
}

impl From<SharedEntry> for Entry {
    #[inline(always)]
    fn from(shared: SharedEntry) -> Self {
        shared.0
    }
}

/// The entry of a local object whose thread has ended. It is kept only to free the block.
pub(super) struct Orphan(Entry);

// SAFETY: it lends the entry only by shared reference, and reaching the value takes a mutable one.
unsafe impl Send for Orphan {}

impl From<Entry> for Orphan {
    fn from(entry: Entry) -> Self {
        Self(entry)
    }
}

impl Borrow<Entry> for SharedEntry {
    fn borrow(&self) -> &Entry {
        &self.0
    }
}

impl Borrow<Entry> for Orphan {
    fn borrow(&self) -> &Entry {
        &self.0
    }
}

/// The objects in one range of a batch, pinned so that their values can be read.
///
/// # Invariants
///
/// A `SeqCst` fence followed the marking of each entry in `range` that is a candidate, and none is
/// unpinned while this exists.
pub(super) struct Candidates<'a> {
    batch: &'a [Entry],
    range: Range<usize>,
}

impl<'a> Candidates<'a> {
    /// Marks the live objects in `range`, and gives each object there its index.
    pub(super) fn mark(batch: &'a mut [Entry], range: Range<usize>) -> Self {
        for (index, entry) in range.clone().zip(&batch[range.clone()]) {
            entry.set_index(index);
            // Marking a dead object again and again could starve its last release.
            if entry.is_alive() {
                entry.mark().make_candidate();
            }
        }
        // Pairs with the fences in the barrier and the last release.
        fence(Ordering::SeqCst);
        Self { batch, range }
    }

    pub(super) fn len(&self) -> usize {
        self.range.len()
    }

    pub(super) fn batch(&self) -> &[Entry] {
        self.batch
    }

    /// Each object's index, with its strong count and its value unless it is dead.
    #[inline]
    pub(super) fn values(&self) -> impl Iterator<Item = (usize, Option<(u32, &dyn Trace)>)> {
        self.entries().map(|(index, entry)| {
            let count = entry.counts().tracked_strong();
            // SAFETY: the object had a strong reference after it was marked and the fence passed.
            // So its last release sees the mark, and leaves the value alone until it is unpinned.
            let value = || (count, unsafe { entry.0.as_ref() });
            (
                index,
                (count != 0 && entry.mark().is_candidate()).then(value),
            )
        })
    }

    #[inline]
    fn entries(&self) -> impl Iterator<Item = (usize, &Entry)> {
        self.range.clone().zip(&self.batch[self.range.clone()])
    }

    /// Checks the objects that look like garbage against what other threads have done since the
    /// marking. It keeps in `graph` whatever they may have reached, and may condemn the rest.
    pub(super) fn confirm(&self, graph: &mut Graph, condemn: bool) {
        let mut any = false;
        for (index, entry) in self.entries() {
            if !graph.is_live(index) && entry.mark().is_candidate() {
                entry.mark().seal();
                any = true;
            }
        }
        if !any {
            return;
        }
        // Pairs with the fence in an upgrade: it sees the seal, or else is seen here.
        fence(Ordering::SeqCst);
        for (index, entry) in self.entries() {
            if !graph.is_live(index) && entry.mark().was_used() {
                graph.keep(index);
            }
        }
        graph.spread();
        for (index, entry) in self.entries() {
            entry.mark().unseal(condemn && !graph.is_live(index));
        }
    }

    /// Lets the last releases proceed. A value whose last release could not wait goes to `unlinked`.
    pub(super) fn unpin(self, unlinked: &mut Unlinked) {
        struct Released(NonNull<dyn Trace>);
        impl Drop for Released {
            fn drop(&mut self) {
                // SAFETY: the last release left the value and the implicit weak reference to the
                // entry's owner, whose thread may drop it. `unpin` reports that only once.
                unsafe { Retained::destroy(self.0) };
            }
        }
        for (_, entry) in self.entries() {
            // SAFETY: the batch is borrowed exclusively, and every value was lent by `self`.
            if unsafe { entry.mark().unpin() } {
                unlinked.push(Released(entry.0));
            }
        }
    }
}
