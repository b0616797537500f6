//! Pinned objects: the one way from an entry to its value.

use std::ops::Range;
use std::ptr::NonNull;

use super::entry::Entry;
use super::graph::Graph;
use super::{Trace, Unlinked};
use crate::Retained;
use crate::runtime::sync::MODEL;
use crate::runtime::sync::atomic::{Ordering, fence};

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
            // Marking a dead object again and again could starve its last release. In a model it
            // cannot, and the extra load would multiply the executions.
            if MODEL || entry.is_alive() {
                // SAFETY: the batch owns the entry. A seal comes later, from the `Candidates`.
                unsafe { entry.mark().make_candidate() };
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
            let value = || (count, unsafe { entry.value_ptr().as_ref() });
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
        if !graph.has_garbage() {
            return;
        }
        // Only a `Weak` can lead a thread to objects that none is using.
        let mut any_weak = false;
        for (index, entry) in self.entries() {
            if !graph.is_live(index) {
                any_weak |= entry.counts().has_weak();
                if entry.mark().was_used() {
                    graph.keep(index);
                }
            }
        }
        graph.spread();
        if any_weak {
            self.seal(graph);
        }
        for (index, entry) in self.entries() {
            if condemn && !graph.is_live(index) {
                entry.mark().condemn();
            } else {
                entry.mark().unseal();
            }
        }
    }

    /// Keeps upgrades out of the garbage, and keeps in `graph` what they have reached already.
    fn seal(&self, graph: &mut Graph) {
        for (index, entry) in self.entries() {
            if !graph.is_live(index) && entry.mark().is_candidate() {
                entry.mark().seal();
            }
        }
        // Pairs with the fence in an upgrade: it sees the seal, or else is seen here.
        fence(Ordering::SeqCst);
        for (index, entry) in self.entries() {
            if !graph.is_live(index) && entry.mark().was_used() {
                graph.keep(index);
            }
        }
        graph.spread();
    }

    /// Lets the last releases proceed. A value whose last release could not wait goes to `unlinked`.
    /// Each condemned object's index becomes the number of its handles that `unlinked` has adopted.
    pub(super) fn unpin(self, unlinked: &mut Unlinked) {
        struct Released(NonNull<dyn Trace>);
        impl Drop for Released {
            fn drop(&mut self) {
                // SAFETY: the last release left the value and the implicit weak reference to the
                // entry's owner, whose thread may drop it. `unpin` reports that only once.
                unsafe { Retained::destroy(self.0) };
            }
        }
        let adopted = unlinked.take_adopted();
        for (index, entry) in self.entries() {
            if entry.mark().is_condemned() {
                (entry.mark()).set_index(adopted.get(index).copied().unwrap_or(0));
            }
            // SAFETY: the batch is borrowed exclusively, and every value was lent by `self`.
            if unsafe { entry.mark().unpin() } {
                unlinked.push(Released(entry.value_ptr()));
            }
        }
    }
}
