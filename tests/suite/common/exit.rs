//! Work that runs in a thread-local destructor, on either side of the crate's own exit work.

use std::cell::RefCell;

use autorelease::{AutoreleasePool, Retained};

/// When a destructor runs, relative to the crate's exit work.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Turn {
    Before,
    After,
}

pub const TURNS: [Turn; 2] = [Turn::Before, Turn::After];

struct Jobs(RefCell<Vec<Box<dyn FnOnce()>>>);

impl Drop for Jobs {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(|job| job());
    }
}

thread_local!(static JOBS: Jobs = const { Jobs(RefCell::new(Vec::new())) });

/// Fixes the turn of [`at_exit`]'s jobs. Call it before the thread first uses the crate.
pub fn take_turn(turn: Turn) {
    // std destroys thread-locals in the reverse order of their first use.
    if turn == Turn::Before {
        AutoreleasePool::new().add(Retained::new(0));
    }
    JOBS.with(|_| ());
}

/// Runs `job` from a thread-local destructor. A panic there aborts, so assert after the join.
pub fn at_exit(job: impl FnOnce() + 'static) {
    JOBS.with(|jobs| jobs.0.borrow_mut().push(Box::new(job)));
}
