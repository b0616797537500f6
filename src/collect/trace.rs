//! [`Trace`], and the scan that it reports to.

use std::marker::PhantomData;
use std::mem::{self, ManuallyDrop};
use std::ops::{DerefMut, Range};
use std::panic::{self, AssertUnwindSafe, Location};
use std::{fmt, ptr};

use super::graph::{Findings, Graph, narrow};
use super::registry::Tracked;
use crate::announce::Hold;
use crate::block::Head;
use crate::heap;
use crate::pool::{self, Entry, Frame};
use crate::probe::Origin;
use crate::{OptionSlot, Retained, unsize};

/// A value whose strong handles the collector can find. [`trace_fields!`](crate::trace_fields)
/// implements it for most types.
///
/// It is safe to get wrong. A handle left out keeps its cycle alive. A handle that is reported
/// twice, or that the value does not own, may get a live object's fields emptied.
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

/// Keeps what [`Trace::unlink`] removes until no cell is frozen, and then drops it.
pub struct Unlinked(Frame);

impl Unlinked {
    pub(super) fn new() -> Self {
        Self(Frame::unwatched(Location::caller()))
    }

    /// Takes `value`, to drop it before the collection returns.
    #[inline]
    pub fn push<V: 'static>(&mut self, value: V) {
        self.0.make_room();
        // SAFETY: room was just made. The value is `'static`, and is dropped on this thread.
        unsafe { self.0.push(Entry::of_value(value)) };
    }

    /// Drops it all, newest first, and returns the first panic.
    pub(super) fn release(&mut self) -> Option<pool::Panic> {
        // SAFETY: nothing is lent from this frame.
        unsafe { self.0.drain() }
    }
}

impl Drop for Unlinked {
    fn drop(&mut self) {
        pool::resume(self.release());
    }
}

/// A cell that a scan has visited, and can empty. A lock stays locked until this is dropped.
trait Frozen {
    fn empty(&mut self, unlinked: &mut Unlinked);
}

struct Locked<G>(G);

impl<G: DerefMut<Target: Trace>> Frozen for Locked<G> {
    fn empty(&mut self, unlinked: &mut Unlinked) {
        self.0.unlink(unlinked);
    }
}

impl<T: ?Sized + 'static> Frozen for &OptionSlot<T> {
    fn empty(&mut self, unlinked: &mut Unlinked) {
        unlinked.push(self.take());
    }
}

struct Visited<'a> {
    cell: Retained<dyn Frozen + 'a>,
    owner: u32,
    edges: Range<u32>,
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
    /// The [`Scan`] does that: a `Trace` has the tracer by `&mut`, and must not get to drop them.
    visited: ManuallyDrop<Vec<Visited<'a>>>,
    /// How many handles and items the current object has shown.
    pub(super) work: usize,
    /// For a report: the fields that lead to the value being traced, and to each edge.
    names: Option<(Vec<&'static str>, Vec<String>)>,
    hold: Option<Hold>,
    unlinked: &'a mut Unlinked,
    invariant: PhantomData<fn(&'a ()) -> &'a ()>,
}

impl<'a> Tracer<'a> {
    /// Traces a field under the name that reports show. `field.trace(tracer)` gives it none.
    #[inline]
    pub fn field<T: Trace + ?Sized>(&mut self, name: &'static str, field: &'a T) {
        if let Some((path, _)) = &mut self.names {
            path.push(name);
        }
        field.trace(self);
        if let Some((path, _)) = &mut self.names {
            path.pop();
        }
    }

    /// Notes one count of `target` that the value being traced owns.
    ///
    /// # Safety
    ///
    /// The object is alive throughout.
    #[inline]
    pub(super) unsafe fn edge(&mut self, target: Head) {
        self.work += 1;
        // SAFETY: the caller's duty.
        let Some(index) = unsafe { target.mark_if_tracked() }.map(|mark| mark.index()) else {
            return;
        };
        if self
            .objects
            .get(index)
            .is_some_and(|object| object.head() == target)
        {
            self.graph.add_edge(index);
            if let Some((path, edges)) = &mut self.names {
                edges.push(path.join("."));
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
        let cell = Retained::new_as(Origin::INTERNAL, Locked(guard));
        let content = ptr::from_ref::<G::Target>(&cell.0);
        self.visit(unsize!(cell => dyn Frozen), |tracer| {
            // SAFETY: the guard is boxed, so its content stays put. The borrow can be kept only
            // in later cells of `visited`, which go before this one is written or dropped.
            unsafe { &*content }.trace(tracer);
        });
    }

    /// A slot cannot be locked. Instead its readers and writers touch what they reach.
    pub(super) fn slot<T: ?Sized + 'static>(&mut self, slot: &'a OptionSlot<T>, can_empty: bool) {
        let trace = |tracer: &mut Self| {
            let hold = tracer.hold.take().unwrap_or_else(Hold::for_counting);
            // SAFETY: `examine` keeps the object alive during the call.
            let paid = slot.examine(&hold, &mut |target| unsafe { tracer.edge(target) });
            tracer.hold = Some(hold);
            if let Some(count) = paid {
                tracer.unlinked.push(count);
            }
        };
        if can_empty {
            self.visit(
                unsize!(Retained::new_as(Origin::INTERNAL, slot) => dyn Frozen),
                trace,
            );
        } else {
            trace(self);
        }
    }

    #[inline]
    fn visit(&mut self, cell: Retained<dyn Frozen + 'a>, trace: impl FnOnce(&mut Self)) {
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
    pub(super) fn new(objects: &'a [Tracked], unlinked: &'a mut Unlinked) -> Self {
        for (index, object) in objects.iter().enumerate() {
            object.mark().set_index(narrow(index));
        }
        Self(Tracer {
            objects,
            graph: Graph::new(objects.len()),
            owner: 0,
            visited: ManuallyDrop::default(),
            work: 0,
            names: None,
            hold: None,
            unlinked,
            invariant: PhantomData,
        })
    }

    pub(super) fn prepare_to_freeze_all(&mut self, take_names: bool) {
        *self.0.visited = heap::buffer(self.0.objects.len());
        self.0.names = take_names.then(Default::default);
    }

    pub(super) fn graph(&mut self) -> &mut Graph {
        &mut self.0.graph
    }

    pub(super) fn finish(mut self) -> Findings {
        Findings {
            graph: mem::take(&mut self.0.graph),
            fields: self.0.names.take().unwrap_or_default().1,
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

    /// Unlocks every cell, even if it unwinds. With `empty`, first empties those that join
    /// garbage to garbage.
    #[inline]
    pub(super) fn thaw(&mut self, empty: bool) {
        struct LastFirst<'v, 'a>(&'v mut Vec<Visited<'a>>);
        impl Drop for LastFirst<'_, '_> {
            #[inline]
            fn drop(&mut self) {
                while self.0.pop().is_some() {}
            }
        }
        let Tracer {
            visited,
            graph,
            unlinked,
            ..
        } = &mut self.0;
        let rest = LastFirst(visited);
        let is_garbage = |vertex| !graph.is_live(vertex);
        while let Some(Visited {
            mut cell,
            owner,
            mut edges,
        }) = rest.0.pop()
        {
            if empty
                && is_garbage(owner as usize)
                && edges.any(|edge| is_garbage(graph.target(edge as usize)))
            {
                Retained::get_mut(&mut cell)
                    .expect("it was never shared")
                    .empty(unlinked);
            }
        }
    }
}

impl Drop for Scan<'_> {
    fn drop(&mut self) {
        self.thaw(false);
        drop(mem::take(&mut *self.0.visited));
    }
}

impl fmt::Debug for Tracer<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tracer").finish_non_exhaustive()
    }
}

impl fmt::Debug for Unlinked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Unlinked").finish_non_exhaustive()
    }
}
