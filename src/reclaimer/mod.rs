//! [`Reclaimer`]: a thread that drains pools for threads that must not stall.

mod channel;
pub(crate) mod wake_flag;

use std::io;
use std::panic::{self, AssertUnwindSafe, Location};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use parking_lot::Mutex;
use rtrb::{Consumer, Producer, RingBuffer};

use crate::pool::{self, Panic};
use crate::reclaimer::wake_flag::WakeFlag;
use crate::{DetachedPool, with_pool};
pub(crate) use channel::RealTime;
use channel::{Lane, WakeOnDrop};

/// How many of one pool's submissions may be waiting or draining at once.
const BATCHES: usize = 4;
/// After some work, the reclaimer looks for more this often, this many times, before it sleeps.
/// Waking it is a system call, which a thread that submits regularly is thereby spared.
const NAP: Duration = Duration::from_millis(1);
const NAPS: u32 = 50;

/// Drains [`DetachedPool`]s on a thread of its own, which sleeps when there is nothing to do.
///
/// From the moment [`pool`](Self::pool) returns, these never allocate, free, run a destructor or
/// block, on whichever thread has that pool: adding within its capacity, reading a
/// [`Slot`](crate::Slot) into it, and [`submit`](Self::submit).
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
#[derive(Debug)]
pub struct Reclaimer {
    shared: Arc<Shared>,
    /// There until the shutdown.
    worker: Option<JoinHandle<Result<(), DestructorsPanicked>>>,
}

#[derive(Debug, Default)]
struct Shared {
    new_lanes: Mutex<Vec<FarEnd>>,
    stopping: AtomicBool,
    bell: WakeFlag,
}

/// The reclaimer's end of a [`Lane`].
#[derive(Debug)]
struct FarEnd {
    full: Consumer<DetachedPool>,
    empty: Producer<DetachedPool>,
}

/// The error of [`Reclaimer::submit`]. The entries are still in the pool.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the reclaimer is behind: it has yet to drain this pool's last {BATCHES} submissions")]
#[non_exhaustive]
pub struct BehindError;

/// The error of [`Reclaimer::shutdown`]. Every other release was still sent.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{count} destructor(s) panicked on the reclaimer's thread, the first with: {first}")]
#[non_exhaustive]
pub struct DestructorsPanicked {
    /// How many panics there were.
    pub count: usize,
    /// The message of the first.
    pub first: String,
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
        let shared = Arc::new(Shared::default());
        let builder = thread::Builder::new().name("autorelease-reclaimer".into());
        let worker = Some(builder.spawn({
            let shared = Arc::clone(&shared);
            move || run(&shared)
        })?);
        Ok(Self { shared, worker })
    }

    /// Makes a pool with its buffers ready for `capacity` objects and 64 slot reads. Further
    /// reads of different objects take from `capacity`.
    ///
    /// Dropping or clearing it releases what was not submitted, on that thread. Make one for each
    /// real-time thread, not for each task: every slot write checks each such pool.
    ///
    /// # Panics
    ///
    /// If the buffers would be larger than `isize::MAX` bytes.
    #[track_caller]
    pub fn pool(&self, capacity: usize) -> DetachedPool {
        let mut pool = DetachedPool::real_time(Location::caller(), capacity);
        pool.real_time.lane = Some(self.connect(&pool));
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
        if pool.is_empty() {
            return Ok(());
        }
        let mut lane = match pool.real_time.lane.take() {
            Some(lane) if lane.reclaimer.0.id() == self.thread().id() => lane,
            _ => self.connect(pool),
        };
        let result = lane.empty.pop().map(|mut batch| {
            pool.swap_entries(&mut batch);
            lane.full
                .push(batch)
                .expect("a queue has room for all of a lane's batches");
            // With half of the batches out, the end of a nap is too long to wait for.
            if self.shared.bell.ring() || lane.empty.slots() <= BATCHES / 2 {
                self.thread().unpark();
            }
        });
        pool.real_time.lane = Some(lane);
        result.map_err(|_| BehindError)
    }

    /// Drains everything that was submitted, and ends the thread. So does dropping the reclaimer.
    ///
    /// # Errors
    ///
    /// If any destructor panicked. Each panic was also logged when it happened.
    pub fn shutdown(mut self) -> Result<(), DestructorsPanicked> {
        self.stop()
    }

    fn thread(&self) -> &thread::Thread {
        self.worker
            .as_ref()
            .expect("it is there until the shutdown")
            .thread()
    }

    #[cold]
    fn connect(&self, pool: &DetachedPool) -> Box<Lane> {
        let (send_full, full) = RingBuffer::new(BATCHES);
        let (mut empty, take_empty) = RingBuffer::new(BATCHES);
        for _ in 0..BATCHES {
            empty.push(pool.spare()).expect("the queue is that long");
        }
        self.shared.new_lanes.lock().push(FarEnd { full, empty });
        Box::new(Lane {
            full: send_full,
            empty: take_empty,
            reclaimer: WakeOnDrop(self.thread().clone()),
        })
    }

    fn stop(&mut self) -> Result<(), DestructorsPanicked> {
        let Some(worker) = self.worker.take() else {
            return Ok(());
        };
        // Releases the last submissions to the load in `run`.
        self.shared.stopping.store(true, Ordering::Release);
        worker.thread().unpark();
        if worker.thread().id() == thread::current().id() {
            // A submitted object owned the reclaimer. The loop below this call finishes the work.
            return Ok(());
        }
        worker
            .join()
            .unwrap_or_else(|payload| panic::resume_unwind(payload))
    }
}

impl Drop for Reclaimer {
    fn drop(&mut self) {
        // The panics have been logged, and there is nobody to return them to.
        let _ = self.stop();
    }
}

fn run(shared: &Shared) -> Result<(), DestructorsPanicked> {
    let mut outcome = Ok(());
    let mut lanes = Vec::new();
    let mut naps_left = 0;
    loop {
        shared.bell.answer();
        // Acquires from the store in `stop`.
        let stopping = shared.stopping.load(Ordering::Acquire);
        lanes.append(&mut shared.new_lanes.lock());
        let mut worked = false;
        lanes.retain_mut(|lane| {
            let abandoned = lane.full.is_abandoned();
            let Ok(mut batch) = lane.full.pop() else {
                return !abandoned;
            };
            worked = true;
            let mut report = |payload| note_panic(&mut outcome, payload);
            // The pool is for what the destructors autorelease.
            let drain = || with_pool(|| batch.clear_reporting(&mut report));
            panic::catch_unwind(AssertUnwindSafe(drain)).unwrap_or_else(report);
            lane.empty
                .push(batch)
                .expect("a queue has room for all of a lane's batches");
            true
        });
        // A destructor may have used up a wake-up, so only a pass that ran none may sleep.
        match (worked, stopping) {
            (true, _) => naps_left = NAPS,
            (false, true) => return outcome,
            (false, false) if naps_left > 0 => {
                naps_left -= 1;
                thread::park_timeout(NAP);
            }
            (false, false) => shared.bell.sleep_unless_rung(thread::park),
        }
    }
}

fn note_panic(outcome: &mut Result<(), DestructorsPanicked>, payload: Panic) {
    let message = (payload.downcast_ref::<String>().map(String::as_str))
        .or(payload.downcast_ref::<&str>().copied())
        .unwrap_or("a payload that is not text");
    // A logger that panics must not cut the drain short.
    const WHAT: &str = "a destructor panicked on the reclaimer's thread";
    let log = || log::error!(target: "autorelease", "{WHAT}: {message}");
    panic::catch_unwind(log).unwrap_or_else(pool::discard);
    match outcome {
        Ok(()) => {
            *outcome = Err(DestructorsPanicked {
                count: 1,
                first: message.to_owned(),
            })
        }
        Err(panics) => panics.count += 1,
    }
    pool::discard(payload);
}
