//! One pass over the tracked objects: find suspects, confirm them, and break their cycles.

use super::registry::Tracked;
use super::trace::{Trace, Tracer, Unlinked};
use crate::pool::Panic;
use crate::retained::Retained;

/// Guesses which objects are garbage, holding one object and its locks at a time. Other threads
/// can fool it, but it spares the rest of the heap the freeze.
///
/// Returns the suspects, and the number of edges that the others have.
///
/// # Safety
///
/// The objects are from lists that the caller has taken.
pub(super) unsafe fn survey(objects: &[Tracked]) -> (Vec<Tracked>, usize) {
    let mut unlinked = Unlinked::new();
    let mut tracer = Tracer::new(objects, &mut unlinked);
    for (index, object) in objects.iter().enumerate() {
        /// Thaws before the hold is released, even if a `Trace` panics.
        struct Thaw<'t, 'a>(&'t mut Tracer<'a>);
        impl Drop for Thaw<'_, '_> {
            #[inline]
            fn drop(&mut self) {
                self.0.thaw(false);
            }
        }
        // SAFETY: the caller's duty.
        let held = unsafe { object.hold() };
        tracer
            .graph
            .add_count(index, held.as_ref().map_or(0, |(_, count)| *count));
        let value = held.as_ref().map(|(value, _)| Retained::as_ptr(value));
        // SAFETY: `held` outlives the temporary that thaws.
        unsafe { Thaw(&mut tracer).0.scan(index, value) };
    }
    tracer.graph.keep_roots();
    let (mut suspects, mut live_edges) = (Vec::new(), 0);
    for (index, &object) in objects.iter().enumerate() {
        if tracer.graph.is_live(index) {
            live_edges += tracer.graph.edges_of(index).len();
        } else {
            suspects.push(object);
        }
    }
    (suspects, live_edges)
}

/// Suspects that are being held and watched. Dropping it lets them all go.
pub(super) struct Trial<'a> {
    suspects: &'a [Tracked],
    /// The value of each suspect that was still alive, and its count before it was held.
    held: Vec<Option<(*const dyn Trace, usize)>>,
    /// The holds, and after them whatever has been unlinked.
    releases: Unlinked,
}

impl<'a> Trial<'a> {
    /// # Safety
    ///
    /// The suspects are from lists that the caller has taken.
    pub(super) unsafe fn open(suspects: &'a [Tracked]) -> Self {
        let mut releases = Unlinked::new();
        let hold = |suspect: &Tracked| {
            // The watch comes first, so a retain is either in the count or touches the object.
            suspect.mark().watch();
            // SAFETY: the caller's duty.
            let (value, count) = unsafe { suspect.hold() }?;
            let pointer = Retained::as_ptr(&value);
            releases.push(value);
            Some((pointer, count))
        };
        let held = suspects.iter().map(hold).collect();
        Self {
            suspects,
            held,
            releases,
        }
    }

    /// Freezes the suspects and works out which no thread can reach. With `condemn`, those stop
    /// upgrading and their cycles are broken. `verdict` is shown the outcome, with nothing frozen.
    pub(super) fn decide<R>(
        &mut self,
        condemn: bool,
        verdict: impl FnOnce(&Tracer<'_>, &dyn Fn(usize) -> &'static str) -> R,
    ) -> R {
        let mut tracer = Tracer::new(self.suspects, &mut self.releases);
        tracer.names = (!condemn).then(Default::default);
        for (index, held) in self.held.iter().enumerate() {
            tracer
                .graph
                .add_count(index, held.map_or(0, |(_, count)| count));
            // SAFETY: the holds are in `releases`, which the tracer borrows and never drains.
            unsafe { tracer.scan(index, held.map(|(value, _)| value)) };
        }
        let graph = &mut tracer.graph;
        graph.keep_roots();
        for (index, suspect) in self.suspects.iter().enumerate() {
            if !graph.is_live(index) && !suspect.mark().seal() {
                graph.keep(index);
            }
        }
        graph.spread();
        for (index, suspect) in self.suspects.iter().enumerate() {
            if condemn && !graph.is_live(index) {
                suspect.mark().condemn();
            } else {
                suspect.mark().acquit();
            }
        }
        tracer.thaw(condemn);
        verdict(&tracer, &|index| {
            // SAFETY: the suspect is still held.
            self.held[index].map_or("", |(value, _)| unsafe { &*value }.type_name())
        })
    }

    /// Runs the destructors, and returns the first panic.
    pub(super) fn close(mut self) -> Option<Panic> {
        self.releases.release()
    }
}

impl Drop for Trial<'_> {
    fn drop(&mut self) {
        // After the destructors, so that no weak handle leads to an object that is about to die.
        for suspect in self.suspects {
            suspect.mark().acquit();
        }
    }
}
