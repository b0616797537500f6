//! [`Trace`], and the [`Tracer`] that it reports to.

use std::marker::PhantomData;
use std::ops::{DerefMut, Range};
use std::panic::{self, AssertUnwindSafe};
use std::{fmt, mem};

use super::candidates::Candidates;
use super::entry::Entry;
use super::erased::{ErasedStack, Item};
use super::graph::{Graph, narrow};
use super::{Unlinked, buffer};
use crate::OptionSlot;
use crate::runtime::header::HeaderPtr;

/// A value whose strong handles the collector can find. [`trace_fields!`](crate::trace_fields)
/// implements it for most types.
///
/// It is safe to get wrong. A handle left out keeps its cycle alive. A handle that is reported
/// twice, or that the value does not own, may get a live object's fields emptied.
#[diagnostic::on_unimplemented(
    note = "list a type's fields that own handles with `trace_fields!`, and leave out those that own none"
)]
pub trait Trace: 'static {
    /// Passes `tracer` to each field that owns handles. It must not block: other threads may be
    /// waiting for the scan.
    fn trace<'a>(&'a self, tracer: &mut Tracer<'a>);

    /// Moves out whatever handles it can, to break a cycle. It is called on the content of a
    /// lock or cell in a garbage object, and must drop nothing.
    fn unlink(&mut self, _unlinked: &mut Unlinked) {}

    /// Gives the whole value to `unlinked`, which has a quicker way with a bare handle.
    #[doc(hidden)]
    #[inline]
    fn __give_up(self, unlinked: &mut Unlinked)
    where
        Self: Sized,
    {
        unlinked.push(self);
    }

    /// The name that reports show.
    fn type_name(&self) -> &'static str {
        std::any::type_name::<Self>()
    }
}

/// The guard of a frozen lock or cell.
struct Guard<G>(G);

impl<G: DerefMut<Target: Trace>> Item for Guard<G> {
    #[inline]
    fn empty(&mut self, unlinked: &mut Unlinked) {
        self.0.unlink(unlinked);
    }
}

impl<T: ?Sized + 'static> Item for &OptionSlot<T> {
    fn empty(&mut self, unlinked: &mut Unlinked) {
        if let Some(handle) = self.take() {
            unlinked.push_handle(handle);
        }
    }
}

/// Where a frozen cell is in the graph.
struct Visit {
    owner: u32,
    edges: Range<u32>,
}

/// Collects the edges of the objects that a collection looks at.
pub struct Tracer<'a> {
    batch: &'a [Entry],
    pub(super) graph: &'a mut Graph,
    /// The index of the object being traced.
    owner: usize,
    /// How many handles and items that object has shown.
    work: usize,
    /// A cell may lie inside an earlier one, so they are emptied and dropped newest first.
    frozen: ErasedStack<'a>,
    /// One for each cell in `frozen`.
    visits: Vec<Visit>,
    /// For a report: the fields that lead to the value being traced.
    path: Option<Vec<&'static str>>,
    unlinked: &'a mut Unlinked,
    invariant: PhantomData<fn(&'a ()) -> &'a ()>,
}

impl<'a> Tracer<'a> {
    /// Traces a field under the name that reports show. `field.trace(tracer)` gives it none.
    #[inline]
    pub fn field<T: Trace + ?Sized>(&mut self, name: &'static str, field: &'a T) {
        if let Some(path) = &mut self.path {
            std::hint::cold_path();
            path.push(name);
        }
        field.trace(self);
        if let Some(path) = &mut self.path {
            std::hint::cold_path();
            path.pop();
        }
    }

    /// Counts a std container's items towards the work of the object being traced.
    #[inline(always)]
    pub(super) fn count_work<I: IntoIterator>(&mut self, items: I) -> I::IntoIter {
        let items = items.into_iter();
        self.work = self.work.saturating_add(items.size_hint().0);
        items
    }

    /// Notes a strong reference to `target` that the value being traced owns.
    ///
    /// # Safety
    ///
    /// The target's block is allocated throughout.
    #[inline]
    pub(super) unsafe fn edge(&mut self, target: HeaderPtr) {
        self.work = self.work.saturating_add(1);
        // SAFETY: the block is allocated until this returns, and the mark is not used after that.
        let Some(index) = unsafe { target.mark_if_tracked() }.map(|mark| mark.index()) else {
            return;
        };
        if (self.batch.get(index)).is_some_and(|entry| entry.header() == target) {
            self.graph.add_edge(index);
            if self.path.is_some() {
                self.name_edge();
            }
        }
    }

    #[cold]
    fn name_edge(&mut self) {
        if let (Some(path), Some(fields)) = (&self.path, &mut self.graph.fields) {
            fields.push(path.join("."));
        }
    }

    /// Traces a lock or cell through its exclusive guard, and keeps the guard until the scan is
    /// over. Pass `None` if it cannot be had at once: the object then counts as live.
    #[inline]
    pub fn freeze<G: DerefMut<Target: Trace> + 'a>(&mut self, guard: Option<G>) {
        let Some(guard) = guard else {
            return self.graph.keep(self.owner);
        };
        let guard = self.frozen.push(Guard(guard));
        // SAFETY: the guard stays put until it is popped. A `Trace` can keep the borrow only in
        // later cells of `frozen`, which are popped before this one.
        self.visit(|tracer| unsafe { guard.as_ref() }.0.trace(tracer));
    }

    /// A slot cannot be locked. Instead its readers and writers run the barrier.
    pub(super) fn slot<T: ?Sized + 'static>(&mut self, slot: &'a OptionSlot<T>, can_empty: bool) {
        let trace = |tracer: &mut Self| {
            // SAFETY: `examine` keeps the object alive during the call.
            slot.examine(|target| unsafe { tracer.edge(target) });
        };
        if can_empty {
            self.frozen.push(slot);
            self.visit(trace);
        } else {
            trace(self);
        }
    }

    /// Traces the content of the cell that was just frozen.
    #[inline]
    fn visit(&mut self, trace: impl FnOnce(&mut Self)) {
        let (index, start) = (self.visits.len(), self.graph.edge_count() as u32);
        self.visits.push(Visit {
            owner: self.owner as u32,
            edges: start..start,
        });
        trace(self);
        self.visits[index].edges.end = narrow(self.graph.edge_count());
    }

    /// Adds the candidates' counts and edges to `graph`, and leaves their cells frozen. If a
    /// `Trace` panics it stops, and everything in the graph counts as live.
    pub(super) fn run(
        candidates: &'a Candidates<'_>,
        graph: &'a mut Graph,
        unlinked: &'a mut Unlinked,
        progress: impl Fn(),
    ) -> Self {
        let mut tracer = Self {
            batch: candidates.batch(),
            path: graph.fields.is_some().then(Vec::new),
            graph,
            owner: 0,
            work: 0,
            frozen: ErasedStack::new(),
            visits: buffer::with_capacity(candidates.len()),
            unlinked,
            invariant: PhantomData,
        };
        let trace_all = || {
            for (index, object) in candidates.values() {
                if let Some((count, value)) = object {
                    (tracer.owner, tracer.work) = (index, 1);
                    tracer.graph.add_count(index, count);
                    value.trace(&mut tracer);
                } else {
                    tracer.graph.keep(index);
                }
                tracer.graph.end_vertex(index, mem::take(&mut tracer.work));
                progress();
            }
        };
        // Thawing after the panic has been caught leaves std's locks unpoisoned.
        if let Err(payload) = panic::catch_unwind(AssertUnwindSafe(trace_all)) {
            tracer.graph.keep_all();
            tracer.unlinked.postpone(payload);
        }
        tracer
    }

    /// Unlocks every cell. With `empty`, first empties those that join garbage to garbage.
    pub(super) fn thaw(mut self, empty: bool, progress: impl Fn()) {
        let empty = empty && self.graph.has_garbage();
        let is_garbage = |vertex| !self.graph.is_live(vertex);
        let mut thaw_the_rest = |unlinked: &mut Unlinked| {
            while let Some(Visit { owner, mut edges }) = self.visits.pop() {
                let empty = empty
                    && is_garbage(owner as usize)
                    && edges.any(|edge| is_garbage(self.graph.target(edge as usize)));
                self.frozen.pop(empty.then_some(unlinked));
                progress();
            }
        };
        let batch = if empty { self.batch } else { &[] };
        let thaw_all = |unlinked: &mut Unlinked| {
            while let Err(payload) =
                panic::catch_unwind(AssertUnwindSafe(|| thaw_the_rest(unlinked)))
            {
                unlinked.postpone(payload);
            }
        };
        // SAFETY: the closure moves nothing. A cell's code cannot, since it has no second `Unlinked`
        // to put in its place: only a collection makes one, and they do not nest.
        unsafe { self.unlinked.adopting(batch, thaw_all) };
    }
}

impl fmt::Debug for Tracer<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tracer").finish_non_exhaustive()
    }
}
