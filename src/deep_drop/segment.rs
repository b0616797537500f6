//! The stack segments that deep drops go on in.

use std::cell::Cell;
use std::mem::ManuallyDrop;

use corosensei::stack::{DefaultStack, Stack};

use super::WINDOW;
use crate::sync::{at_exit, local};

/// The part of a segment in which destructors start.
const SPAN: usize = 1 << 20;
/// The rest, left for the deepest destructor's own use: as much as a new thread has.
const RESERVE: usize = 2 << 20;

struct Spare {
    /// Kept so that a node with many children at a window's edge does not map one for each.
    segment: Cell<Option<ManuallyDrop<DefaultStack>>>,
    hooked: Cell<bool>,
}

local! {
    static SPARE: Spare = Spare { segment: Cell::new(None), hooked: Cell::new(false) };
}

/// A segment in use, and the window to go back to.
struct Visit {
    segment: Option<DefaultStack>,
    floor: usize,
    outer: (usize, usize),
}

pub(super) fn on_new_segment(work: &mut dyn FnMut()) {
    let segment = take_spare().unwrap_or_else(|| {
        DefaultStack::new(SPAN + RESERVE).expect("no memory for the stack that a deep drop needs")
    });
    let mut visit = WINDOW.with(|window| {
        let outer = (window.floor.get(), window.span.get());
        window.open_below(segment.base().get(), SPAN);
        Visit {
            segment: None,
            floor: window.floor.get(),
            outer,
        }
    });
    corosensei::on_stack(visit.segment.insert(segment), work);
}

impl Drop for Visit {
    fn drop(&mut self) {
        WINDOW.with(|window| {
            // If coroutines have interleaved drops, the outer window may be on a stack that is
            // gone. With none open, the next destructor opens its own.
            let undisturbed = window.floor.get() == self.floor && window.span.get() != 0;
            let (floor, span) = if undisturbed { self.outer } else { (0, 0) };
            window.floor.set(floor);
            window.span.set(span);
        });
        drop(take_spare());
        SPARE.with(|spare| {
            spare.hooked.set(spare.hooked.get() || at_exit(unmap_spare));
            if spare.hooked.get() {
                spare.segment.set(self.segment.take().map(ManuallyDrop::new));
            }
        });
    }
}

fn take_spare() -> Option<DefaultStack> {
    SPARE.with(|spare| spare.segment.take().map(ManuallyDrop::into_inner))
}

fn unmap_spare() {
    SPARE.with(|spare| spare.hooked.set(false));
    drop(take_spare());
}
