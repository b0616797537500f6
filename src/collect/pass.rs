//! One pass over the tracked objects: find suspects, confirm them, and break their cycles.

use std::mem;

use super::graph::{Findings, narrow};
use super::registry::Tracked;
use super::{Unlinked, trace::Scan};
use crate::pool::{self, Panic};

pub(super) struct Survey {
    pub(super) suspects: Vec<Tracked>,
    /// How many other objects were alive, and how much work they were to trace.
    pub(super) cleared: usize,
    pub(super) work: usize,
}

/// Guesses which objects are garbage, holding one object and its locks at a time. Other threads
/// can fool it, but it spares the rest of the heap the freeze.
///
/// # Safety
///
/// The objects are from lists that the caller has taken.
pub(super) unsafe fn survey(objects: &[Tracked]) -> Survey {
    for (index, object) in objects.iter().enumerate() {
        object.mark().set_index(narrow(index));
    }
    let (mut unlinked, mut alive) = (Unlinked::new(), 0);
    let mut scan = Scan::new(objects, &mut unlinked);
    for (index, object) in objects.iter().enumerate() {
        // SAFETY: the caller's duty. `_held` outlives the thaw, whether or not anything unwinds.
        unsafe {
            let count = object.hold();
            alive += usize::from(count != 0);
            let _held = (count != 0).then(|| object.take_hold());
            scan.object(index, count);
            scan.thaw(false);
        }
    }
    let mut graph = scan.finish().graph;
    graph.keep_roots();
    let (mut suspects, mut work) = (Vec::with_capacity(objects.len()), 0);
    for (index, &object) in objects.iter().enumerate() {
        if graph.is_live(index) {
            work += graph.work(index);
        } else {
            suspects.push(object);
        }
    }
    Survey {
        cleared: alive - suspects.len(),
        suspects,
        work,
    }
}

/// Suspects that are being held and watched. Dropping it lets them all go.
pub(super) struct Trial<'a> {
    suspects: &'a [Tracked],
    /// Each suspect's count before it was held, or 0 if it was dead and so is not held.
    counts: Vec<u32>,
    unlinked: Unlinked,
}

impl<'a> Trial<'a> {
    /// # Safety
    ///
    /// The suspects are from lists that the caller has taken.
    pub(super) unsafe fn open(suspects: &'a [Tracked]) -> Self {
        let hold = |(index, suspect): (usize, &Tracked)| {
            suspect.mark().set_index(index as u32);
            // The watch comes first, so a retain is either in the count or touches the object.
            suspect.mark().watch();
            // SAFETY: the caller's duty.
            unsafe { suspect.hold() }
        };
        let mut counts = Vec::with_capacity(narrow(suspects.len()) as usize);
        counts.extend(suspects.iter().enumerate().map(hold));
        Self {
            suspects,
            counts,
            unlinked: Unlinked::new(),
        }
    }

    /// Freezes the suspects and works out which no thread can reach. With `condemn`, those stop
    /// upgrading and their cycles are broken; without, it takes the names of fields.
    pub(super) fn decide(&mut self, condemn: bool) -> Findings {
        let mut scan = Scan::new(self.suspects, &mut self.unlinked);
        scan.prepare_to_freeze_all(!condemn);
        for (index, &count) in self.counts.iter().enumerate() {
            // SAFETY: the holds outlive the scan.
            unsafe { scan.object(index, count) };
        }
        let graph = scan.graph();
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
        scan.finish()
    }

    pub(super) fn type_name(&self, index: usize) -> &'static str {
        match self.counts[index] {
            0 => "",
            // SAFETY: the suspect is held.
            _ => unsafe { self.suspects[index].value() }.type_name(),
        }
    }

    /// Runs the destructors, and returns the first panic. Then it tells `held` the index of each
    /// suspect that was alive at the start, and whether it still is.
    pub(super) fn release(&mut self, mut held: impl FnMut(usize, bool)) -> Option<Panic> {
        /// The holds pass through the frame a few at a time, so that it stays in the cache.
        const AT_ONCE: usize = 256;
        let mut first = self.unlinked.release();
        let counts = mem::take(&mut self.counts);
        for (suspects, counts) in self.suspects.chunks(AT_ONCE).zip(counts.chunks(AT_ONCE)) {
            for (suspect, _) in suspects
                .iter()
                .zip(counts)
                .filter(|&(_, &count)| count != 0)
            {
                // SAFETY: the suspect is held, and `counts` has been taken so that this is once.
                self.unlinked.push(unsafe { suspect.take_hold() });
            }
            if let Some(payload) = self.unlinked.release() {
                pool::keep_first(&mut first, payload);
            }
        }
        // After the destructors, so that no weak handle leads to an object that is about to die.
        for (index, suspect) in mem::take(&mut self.suspects).iter().enumerate() {
            suspect.mark().acquit();
            if counts[index] != 0 {
                held(index, suspect.is_alive());
            }
        }
        first
    }
}

impl Drop for Trial<'_> {
    fn drop(&mut self) {
        pool::resume(self.release(|_, _| ()));
    }
}
