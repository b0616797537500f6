//! The thread that serves an inbox, and its successors in forked children.

#![forbid(unsafe_code)]

use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle, Thread};
use std::{io, mem, panic};

use super::inbox::{Inbox, Outcome};

pub(super) struct Worker {
    handle: JoinHandle<Outcome>,
    /// The process that has the thread.
    generation: usize,
    /// The worker that a forked child started. It is set only inside `Forks::exclude`.
    successor: OnceLock<Box<Worker>>,
}

impl Worker {
    pub(super) fn spawn(inbox: &Arc<Inbox>) -> io::Result<Self> {
        let builder = thread::Builder::new().name("autorelease-reclaimer".into());
        let served = Arc::clone(inbox);
        Ok(Self {
            handle: builder.spawn(move || served.serve())?,
            generation: inbox.forks.generation(),
            successor: OnceLock::new(),
        })
    }

    /// The thread that serves `inbox` in this process. In a forked child the first call starts
    /// it, and returns `None` if that fails.
    #[inline]
    pub(super) fn thread(&self, inbox: &Arc<Inbox>) -> Option<&Thread> {
        let mut worker = self;
        while worker.generation != inbox.forks.generation() {
            worker = match worker.successor.get() {
                Some(successor) => successor,
                None => worker.spawn_successor(inbox)?,
            };
        }
        Some(worker.handle.thread())
    }

    #[cold]
    fn spawn_successor(&self, inbox: &Arc<Inbox>) -> Option<&Self> {
        inbox.forks.exclude(|| {
            if self.successor.get().is_none() {
                let successor = Box::new(Self::spawn(inbox).ok()?);
                self.successor.get_or_init(|| successor);
            }
            self.successor.get().map(Box::as_ref)
        })
    }

    /// Closes `inbox`, and waits until all that it has is drained.
    pub(super) fn finish(self, inbox: &Inbox) -> Outcome {
        inbox.close();
        if self.generation != inbox.forks.generation() {
            // The thread is an ancestor's. It can be neither joined nor detached.
            mem::forget(self.handle);
            return match self.successor.into_inner() {
                Some(successor) => successor.finish(inbox),
                None => inbox.serve(),
            };
        }
        self.handle.thread().unpark();
        if self.handle.thread().id() == thread::current().id() {
            // A submitted object owned the reclaimer. The loop below this call finishes the work.
            return Ok(());
        }
        (self.handle.join()).unwrap_or_else(|payload| panic::resume_unwind(payload))
    }
}
