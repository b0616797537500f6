//! [`Reclaimer`]: a thread that drains pools for threads that must not stall.
//!
//! It is buffer swapping over lock-free queues. A submission exchanges the pool's buffers for
//! those of an empty batch, and sends the batch off.
//!
//! ```text
//!               full batches, from every pool
//! pool's channel ----------------------------> inbox --> worker: drains each
//!       ^                                                   |
//!       +----------------- the emptied batch ---------------+
//! ```
//!
//! | Term | Meaning |
//! | --- | --- |
//! | batch | One set of a pool's buffers |
//! | channel | The pool's end: its spare batches, and the queue on which they come back |
//! | inbox | The reclaimer's end, shared by all its pools |
//! | worker | The thread that serves the inbox. A forked child starts its own. |
//! | wake flag | Tells a submitter whether the worker is asleep |
//!
//! The reclaimer keeps no list of pools, so an idle pool costs it nothing.

mod channel;
mod errors;
mod fork;
mod inbox;
pub(crate) mod mailbox;
pub(crate) mod wake_flag;
mod worker;

use std::panic::Location;
use std::sync::Arc;
use std::thread::Thread;
use std::{fmt, io};

pub use errors::{BehindError, DestructorsPanicked};

pub(crate) use channel::RealTime;
pub(crate) use fork::at_fork;

use crate::DetachedPool;
use crate::pool::Pool;
use channel::Channel;
use inbox::Inbox;
use worker::Worker;

/// How many of one pool's submissions may be waiting or draining at once.
const BATCHES: usize = 4;

/// Drains [`DetachedPool`]s on a thread of its own, which sleeps when there is nothing to do.
///
/// From the moment [`pool`](Self::pool) returns, these never allocate, free, run a destructor or
/// block, on whichever thread has that pool: adding within its capacity, reading a
/// [`Slot`](crate::Slot) into it, and [`submit`](Self::submit).
///
/// It goes on working in a forked child. There its first use starts a new thread, and each pool's
/// first submission allocates. The child drains its copy of the submissions that were waiting.
///
/// ```
/// use autorelease::{Reclaimer, Retained};
///
/// let reclaimer = Reclaimer::spawn()?;
/// let mut pool = reclaimer.pool(16);
/// let samples = Retained::new(vec![0.0_f32; 48_000]);
///
/// // On the real-time thread:
/// pool.try_add(samples).expect("within capacity");
/// reclaimer.submit(&mut pool)?;
///
/// reclaimer.shutdown()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Reclaimer {
    inbox: Arc<Inbox>,
    /// There until the shutdown.
    worker: Option<Worker>,
}

impl Reclaimer {
    /// Starts the reclaimer's thread. With the `biased` feature, it also ends biasing for good, so
    /// that no clone or drop waits for another thread.
    ///
    /// # Errors
    ///
    /// If the system cannot start a thread.
    pub fn spawn() -> io::Result<Self> {
        crate::runtime::header::bias::end();
        let inbox = Arc::new(Inbox::new());
        let worker = Some(Worker::spawn(&inbox)?);
        Ok(Self { inbox, worker })
    }

    /// Makes a pool with its buffers ready for `capacity` objects and 64 slot reads. Further
    /// reads of different objects take from `capacity`.
    ///
    /// Dropping or clearing it releases what was not submitted, on that thread. An idle pool costs
    /// only its memory.
    ///
    /// # Panics
    ///
    /// If the buffers would be larger than `isize::MAX` bytes.
    #[track_caller]
    pub fn pool(&self, capacity: usize) -> DetachedPool {
        let mut pool = DetachedPool::real_time(Location::caller(), capacity);
        pool.real_time.channel = self.thread().map(|worker| Channel::new(&pool, worker.id()));
        pool
    }

    /// Hands the pool's entries to the reclaimer in constant time, and leaves the pool empty.
    ///
    /// Any detached pool will do, but one that is not from this reclaimer's [`pool`](Self::pool)
    /// gets its buffers the first time, which allocates.
    ///
    /// # Errors
    ///
    /// If the reclaimer has yet to drain this pool's last four submissions. Try again later.
    #[inline]
    pub fn submit(&self, pool: &mut DetachedPool) -> Result<(), BehindError> {
        if pool.frame().is_unused() {
            return Ok(());
        }
        let Some(worker) = self.thread() else {
            // A forked child that cannot start a thread has only this one to send the releases.
            pool.clear();
            return Ok(());
        };
        let mut channel = match pool.real_time.channel.take() {
            Some(channel) if channel.worker == worker.id() => channel,
            _ => Channel::new(pool, worker.id()),
        };
        let result = channel.take_spare().ok_or(BehindError).map(|mut batch| {
            pool.swap_entries(&mut batch.entries);
            // With half of the batches out, the end of a nap is too long to wait for.
            if self.inbox.submit(batch) || channel.is_half_out() {
                worker.unpark();
            }
        });
        pool.real_time.channel = Some(channel);
        result
    }

    /// Drains everything that was submitted, and ends the thread. So does dropping the reclaimer.
    ///
    /// # Errors
    ///
    /// If any destructor panicked. Each panic was also logged when it happened.
    pub fn shutdown(mut self) -> Result<(), DestructorsPanicked> {
        self.stop()
    }

    #[inline]
    fn thread(&self) -> Option<&Thread> {
        self.worker.as_ref()?.thread(&self.inbox)
    }

    fn stop(&mut self) -> Result<(), DestructorsPanicked> {
        (self.worker.take()).map_or(Ok(()), |worker| worker.finish(&self.inbox))
    }
}

impl fmt::Debug for Reclaimer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reclaimer").finish_non_exhaustive()
    }
}

impl Drop for Reclaimer {
    fn drop(&mut self) {
        // The panics have been logged, and there is nobody to return them to.
        let _ = self.stop();
    }
}
