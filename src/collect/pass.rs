//! One pass over the tracked objects: find suspects, confirm them, and break their cycles.

use super::registry::Tracked;
use super::trace::{Scan, Trace, Tracer, Unlinked};
use crate::pool::{self, Panic};
use crate::retained::Retained;

/// Guesses which objects are garbage, holding one object and its locks at a time. Other threads
/// can fool it, but it spares the rest of the heap the freeze.
///
/// Returns the suspects, and how much work the others were to trace.
///
/// # Safety
///
/// The objects are from lists that the caller has taken.
pub(super) unsafe fn survey(objects: &[Tracked]) -> (Vec<Tracked>, usize) {
    let mut unlinked = Unlinked::new();
    let mut scan = Scan::new(objects, &mut unlinked);
    for (index, object) in objects.iter().enumerate() {
        // SAFETY: the caller's duty. `held` outlives the thaw, whether or not anything unwinds.
        unsafe {
            let held = object.hold();
            scan.object(
                index,
                held.as_ref()
                    .map(|(value, count)| (Retained::as_ptr(value), *count)),
            );
            scan.thaw(false);
        }
    }
    scan.0.graph.keep_roots();
    let (suspects, live_work) = unreached(objects, &scan.0);
    (
        suspects.into_iter().map(|(suspect, _)| suspect).collect(),
        live_work,
    )
}

/// The objects that a scan did not find live, each with its work, and the work of the rest.
pub(super) fn unreached(objects: &[Tracked], scan: &Tracer<'_>) -> (Vec<(Tracked, usize)>, usize) {
    let (mut unreached, mut live_work) = (Vec::new(), 0);
    for (index, &object) in objects.iter().enumerate() {
        if scan.graph.is_live(index) {
            live_work += scan.graph.work_of(index);
        } else {
            unreached.push((object, scan.graph.work_of(index)));
        }
    }
    (unreached, live_work)
}

/// Suspects that are being held and watched. Dropping it lets them all go.
pub(super) struct Trial<'a> {
    suspects: &'a [Tracked],
    /// The value of each suspect that was still alive, and its count before it was held.
    held: Vec<Option<(*const dyn Trace, usize)>>,
    unlinked: Unlinked,
    holds: Unlinked,
}

impl<'a> Trial<'a> {
    /// # Safety
    ///
    /// The suspects are from lists that the caller has taken.
    pub(super) unsafe fn open(suspects: &'a [Tracked]) -> Self {
        let mut holds = Unlinked::new();
        let hold = |suspect: &Tracked| {
            // The watch comes first, so a retain is either in the count or touches the object.
            suspect.mark().watch();
            // SAFETY: the caller's duty.
            let (value, count) = unsafe { suspect.hold() }?;
            let pointer = Retained::as_ptr(&value);
            holds.push(value);
            Some((pointer, count))
        };
        let held = suspects.iter().map(hold).collect();
        Self {
            suspects,
            held,
            unlinked: Unlinked::new(),
            holds,
        }
    }

    /// Freezes the suspects and works out which no thread can reach. With `condemn`, those stop
    /// upgrading and their cycles are broken. `verdict` is shown the outcome, with nothing frozen.
    pub(super) fn decide<R>(
        &mut self,
        condemn: bool,
        verdict: impl FnOnce(&Tracer<'_>, &dyn Fn(usize) -> &'static str) -> R,
    ) -> R {
        let mut scan = Scan::new(self.suspects, &mut self.unlinked);
        scan.0.names = (!condemn).then(Default::default);
        for (index, &held) in self.held.iter().enumerate() {
            // SAFETY: the holds outlive the scan.
            unsafe { scan.object(index, held) };
        }
        let graph = &mut scan.0.graph;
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
        scan.thaw(condemn);
        verdict(&scan.0, &|index| {
            // SAFETY: the suspect is still held.
            self.held[index].map_or("", |(value, _)| unsafe { &*value }.type_name())
        })
    }

    /// Runs the destructors, and returns the first panic.
    pub(super) fn close(mut self) -> Option<Panic> {
        let panics = [self.unlinked.release(), self.holds.release()];
        let mut panics = panics.into_iter().flatten();
        let first = panics.next();
        panics.for_each(pool::discard);
        first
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
