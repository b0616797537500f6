//! The stack segments that deep drops go on in.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::mem::ManuallyDrop;

use corosensei::stack::{DefaultStack, Stack};

use crate::runtime::sync::{at_exit, local};

/// The part of a segment in which destructors start.
const SPAN: usize = 1 << 20;
/// The rest, left for the deepest destructor's own use. It costs only address space.
const RESERVE: usize = if usize::BITS == 64 { 8 << 20 } else { 2 << 20 };

struct Segments {
    /// The top of each segment in use. Coroutines may leave them in any order.
    tops: RefCell<ManuallyDrop<BTreeSet<usize>>>,
    /// The one that was last looked up, or 0.
    recent: Cell<usize>,
    /// Kept so that a node with many children at a segment's edge does not map one for each.
    spare: Cell<Option<ManuallyDrop<DefaultStack>>>,
    hooked: Cell<bool>,
}

local! {
    static SEGMENTS: Segments = Segments {
        tops: RefCell::new(ManuallyDrop::new(BTreeSet::new())),
        recent: Cell::new(0),
        spare: Cell::new(None),
        hooked: Cell::new(false),
    };
}

/// Whether a destructor may start at this stack address, in a segment that is in use.
#[cold]
pub(super) extern "C" fn in_a_segment(here: usize) -> bool {
    SEGMENTS.with(|segments| {
        let has_room = || {
            segments
                .recent
                .get()
                .checked_sub(here)
                .is_some_and(|used| used <= SPAN)
        };
        has_room() || {
            let above = segments.tops.borrow().range(here..).next().copied();
            segments.recent.set(above.unwrap_or(0));
            has_room()
        }
    })
}

pub(super) fn on_new_segment(work: &mut dyn FnMut()) {
    let segment = take_spare().unwrap_or_else(|| {
        DefaultStack::new(SPAN + RESERVE).expect("no memory for the stack that a deep drop needs")
    });
    SEGMENTS.with(|segments| segments.tops.borrow_mut().insert(segment.base().get()));
    let mut visit = Visit(None);
    corosensei::on_stack(visit.0.insert(segment), work);
}

/// A segment in use. When the visit ends it becomes the spare.
struct Visit(Option<DefaultStack>);

impl Drop for Visit {
    fn drop(&mut self) {
        let segment = self.0.take().expect("it is there until now");
        drop(take_spare());
        SEGMENTS.with(|segments| {
            segments.tops.borrow_mut().remove(&segment.base().get());
            segments.recent.set(0);
            segments.spare.set(Some(ManuallyDrop::new(segment)));
            if !segments.hooked.replace(true) && !at_exit(keep_nothing) {
                keep_nothing();
            }
        });
    }
}

fn take_spare() -> Option<DefaultStack> {
    SEGMENTS.with(|segments| segments.spare.take().map(ManuallyDrop::into_inner))
}

fn keep_nothing() {
    drop(take_spare());
    SEGMENTS.with(|segments| {
        segments.hooked.set(false);
        let mut tops = segments.tops.borrow_mut();
        if tops.is_empty() {
            **tops = BTreeSet::new();
        }
    });
}
