//! The reclaimer's end of every channel, and the loop that drains what arrives there.

#![forbid(unsafe_code)]

use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::thread;
use std::time::Duration;

use super::DestructorsPanicked;
use super::channel::Batch;
use super::fork::Forks;
use super::mailbox::{Mailbox, Parcel, Parcels};
use super::wake_flag::WakeFlag;
use crate::pool::{self, Panic};
use crate::runtime::sync::Mutex;
use crate::with_pool;

/// After some work, the worker looks for more this often, this many times, before it sleeps.
/// Waking it is a system call, which a thread that submits regularly is thereby spared.
const NAP: Duration = Duration::from_millis(1);
const NAPS: u32 = 50;

pub(super) type Outcome = Result<(), DestructorsPanicked>;

pub(super) struct Inbox {
    submitted: Mailbox<Batch>,
    /// It is here, not on the worker's stack, and is locked only inside [`Forks::exclude`], so that
    /// a forked child finds the batches that were still waiting.
    backlog: Mutex<Backlog>,
    stopping: AtomicBool,
    wake: WakeFlag,
    pub(super) forks: &'static Forks,
}

#[derive(Default)]
struct Backlog {
    waiting: Parcels<Batch>,
    /// Whether the worker has taken a batch and has not come back for the next.
    draining: bool,
}

impl Inbox {
    pub(super) fn new() -> Self {
        Self {
            submitted: Mailbox::new(),
            backlog: Mutex::new(Backlog::default()),
            stopping: AtomicBool::new(false),
            wake: WakeFlag::default(),
            forks: Forks::watch(),
        }
    }

    /// Returns whether the worker must be woken.
    #[inline]
    pub(super) fn submit(&self, batch: Parcel<Batch>) -> bool {
        self.submitted.send(batch);
        self.wake.raise()
    }

    /// Has [`Self::serve`] return once it has drained everything. Wake the worker afterwards.
    pub(super) fn close(&self) {
        // Releases the last submissions to the load in `serve`.
        self.stopping.store(true, Release);
    }

    fn with_backlog<R>(&self, work: impl FnOnce(&mut Backlog) -> R) -> R {
        self.forks.exclude(|| work(&mut self.backlog.lock()))
    }

    fn next_batch(&self) -> Option<Parcel<Batch>> {
        self.with_backlog(|backlog| {
            let batch = backlog.waiting.next().or_else(|| {
                backlog.waiting = self.submitted.take_all();
                backlog.waiting.next()
            });
            backlog.draining = batch.is_some();
            batch
        })
    }

    /// Drains batches, oldest first, until the inbox is closed and empty.
    pub(super) fn serve(&self) -> Outcome {
        if self.with_backlog(|backlog| backlog.draining) {
            log_error(format_args!(
                "the process forked while the reclaimer was draining a submission: what was left of \
                 that one is released only in the parent"
            ));
        }
        let mut outcome = Ok(());
        let mut naps_left = 0;
        loop {
            self.wake.lower();
            // Acquires from the store in `close`.
            let stopping = self.stopping.load(Acquire);
            // A destructor may use up a wake-up, so only a round that ran none may sleep.
            if let Some(batch) = self.next_batch() {
                drain(batch, &mut outcome);
                naps_left = NAPS;
            } else if stopping {
                return outcome;
            } else if naps_left > 0 {
                naps_left -= 1;
                thread::park_timeout(NAP);
            } else {
                self.wake.sleep_unless_raised(thread::park);
            }
        }
    }
}

fn drain(mut batch: Parcel<Batch>, outcome: &mut Outcome) {
    let mut report = |payload| note_panic(outcome, payload);
    // The pool is for what the destructors autorelease.
    let drain = || with_pool(|| batch.entries.clear_reporting(&mut report));
    panic::catch_unwind(AssertUnwindSafe(drain)).unwrap_or_else(report);
    Batch::send_home(batch);
}

fn note_panic(outcome: &mut Outcome, payload: Panic) {
    let message = (payload.downcast_ref::<String>().map(String::as_str))
        .or(payload.downcast_ref::<&str>().copied())
        .unwrap_or("a payload that is not text");
    log_error(format_args!(
        "a destructor panicked on the reclaimer's thread: {message}"
    ));
    match outcome {
        Ok(()) => {
            let first = message.to_owned();
            *outcome = Err(DestructorsPanicked { count: 1, first });
        }
        Err(panics) => panics.count += 1,
    }
    pool::discard(payload);
}

/// A logger that panics must not cut the drain short.
fn log_error(message: std::fmt::Arguments<'_>) {
    let log = || log::error!(target: "autorelease", "{message}");
    panic::catch_unwind(AssertUnwindSafe(log)).unwrap_or_else(pool::discard);
}
