//! [`Trace`], and the scan that it reports to.

use std::fmt;
use std::marker::PhantomData;
use std::mem;
use std::ops::{DerefMut, Range};
use std::panic::{self, AssertUnwindSafe};

use super::Unlinked;
use super::frozen::{AnyFrozen, Locked};
use super::graph::{Findings, Graph, narrow};
use super::registry::Tracked;
use crate::OptionSlot;
use crate::pool;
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
    /// Passes `tracer` to each field that owns handles. It must not block.
    fn trace<'a>(&'a self, tracer: &mut Tracer<'a>);

    /// Moves out whatever handles it can, to break a cycle. It is called on the content of a
    /// lock or cell in a garbage object, and must drop nothing.
    fn unlink(&mut self, _unlinked: &mut Unlinked) {}

    /// The name that reports show.
    fn type_name(&self) -> &'static str {
        std::any::type_name::<Self>()
    }
}

struct Visited<'a> {
    cell: AnyFrozen<'a>,
    owner: u32,
    edges: Range<u32>,
}

/// For a report: the fields that lead to the value being traced, and to each edge.
#[derive(Default)]
struct Names {
    path: Vec<&'static str>,
    edges: Vec<String>,
}

impl Names {
    #[cold]
    fn add_edge(&mut self) {
        self.edges.push(self.path.join("."));
    }
}

/// Collects the edges of the objects that a collection looks at.
pub struct Tracer<'a> {
    objects: &'a [Tracked],
    graph: Graph,
    /// The index of the object being traced.
    owner: usize,
    /// # Invariants
    ///
    /// A cell may lie inside an earlier one, so they are emptied and dropped last first.
    /// Only the [`Scan`] does that. Dropping the vector would leak them.
    visited: Vec<Visited<'a>>,
    /// How many handles and items the current object has shown.
    work: usize,
    names: Option<Names>,
    unlinked: &'a mut Unlinked,
    invariant: PhantomData<fn(&'a ()) -> &'a ()>,
}

impl<'a> Tracer<'a> {
    /// Traces a field under the name that reports show. `field.trace(tracer)` gives it none.
    #[inline]
    pub fn field<T: Trace + ?Sized>(&mut self, name: &'static str, field: &'a T) {
        if let Some(names) = &mut self.names {
            std::hint::cold_path();
            names.path.push(name);
        }
        field.trace(self);
        if let Some(names) = &mut self.names {
            std::hint::cold_path();
            names.path.pop();
        }
    }

    /// Counts a std container's items towards the work of the object being traced.
    #[inline(always)]
    pub(super) fn count_work<I: IntoIterator>(&mut self, items: I) -> I::IntoIter {
        let items = items.into_iter();
        self.work = self.work.saturating_add(items.size_hint().0);
        items
    }

    /// Notes one count of `target` that the value being traced owns.
    ///
    /// # Safety
    ///
    /// The object is alive throughout.
    #[inline]
    pub(super) unsafe fn edge(&mut self, target: HeaderPtr) {
        self.work = self.work.saturating_add(1);
        // SAFETY: the caller's duty.
        let Some(index) = unsafe { target.mark_if_tracked() }.map(|mark| mark.index()) else {
            return;
        };
        if self
            .objects
            .get(index)
            .is_some_and(|object| object.header() == target)
        {
            self.graph.add_edge(index);
            if let Some(names) = &mut self.names {
                names.add_edge();
            }
        }
    }

    /// Traces a lock or cell through its exclusive guard, and keeps the guard until the scan is
    /// over. Pass `None` if it cannot be had at once: the object then counts as live.
    #[inline]
    pub fn freeze<G: DerefMut<Target: Trace> + 'a>(&mut self, guard: Option<G>) {
        let Some(guard) = guard else {
            return self.graph.keep(self.owner);
        };
        let (cell, locked) = AnyFrozen::new(Locked(guard));
        self.visit(cell, |tracer| {
            // SAFETY: the guard is boxed, so its content stays put. The borrow can be kept only
            // in later cells of `visited`, which go before this one is written or dropped.
            unsafe { locked.as_ref() }.0.trace(tracer);
        });
    }

    /// A slot cannot be locked. Instead its readers and writers touch what they reach.
    pub(super) fn slot<T: ?Sized + 'static>(&mut self, slot: &'a OptionSlot<T>, can_empty: bool) {
        let trace = |tracer: &mut Self| {
            // SAFETY: `examine` keeps the object alive during `edge`, which runs no users' code.
            let paid = unsafe { slot.examine(&mut |target| tracer.edge(target)) };
            if let Some(count) = paid {
                tracer.unlinked.push(count);
            }
        };
        if can_empty {
            self.visit(AnyFrozen::new(slot).0, trace);
        } else {
            trace(self);
        }
    }

    #[inline]
    fn visit(&mut self, cell: AnyFrozen<'a>, trace: impl FnOnce(&mut Self)) {
        let (index, start) = (self.visited.len(), narrow(self.graph.edge_count()));
        self.visited.push(Visited {
            cell,
            owner: narrow(self.owner),
            edges: start..start,
        });
        trace(self);
        self.visited[index].edges.end = narrow(self.graph.edge_count());
    }
}

/// A tracer and the cells that it has frozen. Dropping it thaws them.
pub(super) struct Scan<'a>(Tracer<'a>);

impl<'a> Scan<'a> {
    /// Each object's mark must have its index.
    pub(super) fn new(objects: &'a [Tracked], unlinked: &'a mut Unlinked) -> Self {
        Self(Tracer {
            objects,
            graph: Graph::new(objects.len()),
            owner: 0,
            visited: Vec::new(),
            work: 0,
            names: None,
            unlinked,
            invariant: PhantomData,
        })
    }

    pub(super) fn prepare_to_freeze_all(&mut self, take_names: bool) {
        self.0.visited = Vec::with_capacity(self.0.objects.len());
        self.0.names = take_names.then(Default::default);
    }

    pub(super) fn graph(&mut self) -> &mut Graph {
        &mut self.0.graph
    }

    pub(super) fn finish(mut self) -> Findings {
        Findings {
            graph: mem::take(&mut self.0.graph),
            fields: self.0.names.take().unwrap_or_default().edges,
        }
    }

    /// Traces the object at `index`, which had that count, or with 0 notes that it is dead.
    /// Each is scanned once, in order. If this unwinds, everything has been thawed.
    ///
    /// # Safety
    ///
    /// Unless it is dead, the caller holds it until the next thaw.
    #[inline]
    pub(super) unsafe fn object(&mut self, index: usize, count: u32) {
        let tracer = &mut self.0;
        tracer.owner = index;
        let trace = || {
            if count == 0 {
                tracer.graph.keep(index);
            } else {
                tracer.graph.add_count(index, count);
                // SAFETY: the caller's duty. The borrow can be kept nowhere but in `visited`.
                unsafe { tracer.objects[index].value() }.trace(tracer);
            }
            tracer.graph.end_vertex(index, mem::take(&mut tracer.work));
        };
        // Thawing while the panic is caught also leaves std's locks unpoisoned.
        if let Err(payload) = panic::catch_unwind(AssertUnwindSafe(trace)) {
            self.thaw(false);
            panic::resume_unwind(payload);
        }
    }

    /// Unlocks every cell. With `empty`, first empties those that join garbage to garbage.
    ///
    /// A panic is put off until the end, so that it poisons no other cell and meets no second one.
    #[inline]
    pub(super) fn thaw(&mut self, empty: bool) {
        let Tracer {
            visited,
            graph,
            unlinked,
            ..
        } = &mut self.0;
        let is_garbage = |vertex| !graph.is_live(vertex);
        let mut thaw_the_rest = || {
            while let Some(Visited {
                cell,
                owner,
                mut edges,
            }) = visited.pop()
            {
                let empty = empty
                    && is_garbage(owner as usize)
                    && edges.any(|edge| is_garbage(graph.target(edge as usize)));
                cell.thaw(empty.then_some(unlinked));
            }
        };
        // A payload may have a destructor, so none is dropped while a cell is frozen.
        let mut payloads = Vec::new();
        while let Err(payload) = panic::catch_unwind(AssertUnwindSafe(&mut thaw_the_rest)) {
            payloads.push(payload);
        }
        let mut payloads = payloads.into_iter();
        let first = payloads.next();
        payloads.for_each(pool::discard);
        pool::resume(first);
    }
}

impl Drop for Scan<'_> {
    fn drop(&mut self) {
        self.thaw(false);
    }
}

impl fmt::Debug for Tracer<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tracer").finish_non_exhaustive()
    }
}
