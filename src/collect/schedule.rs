//! Tracking objects, and when and how a collection runs.

use std::cell::Cell;
use std::fmt;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::pass::{self, Trial};
use super::registry::{self, Taken, Tracked};
use super::report::Cycles;
use super::trace::Trace;
use crate::Retained;
use crate::pool;
use crate::runtime::hooks::Origin;
use crate::runtime::sync::{MODEL, Mutex, global};
use crate::runtime::{stack, thread};

/// The fewest new objects that make a collection due. Above it, a collection is due when there
/// are as many new objects as the last one left objects and items in them, which pays for the next.
const FLOOR: usize = 1024;
/// Shared objects are added to the common count this many at a time.
const STRIDE: usize = 64;

static SHARED_ADDED: AtomicUsize = AtomicUsize::new(0);
static SHARED_THRESHOLD: AtomicUsize = AtomicUsize::new(FLOOR);

global! {
    /// Held throughout a collection of the shared objects, destructors included, so that `now`
    /// returns only when all earlier garbage is gone.
    static SHARED_TURN: Mutex<()> = Mutex::new(());
}

static SHARED_DUE: std::sync::atomic::AtomicBool = std::sync::atomic::AtomicBool::new(false);

/// The collector's part of a thread's state.
pub(crate) struct ThreadState {
    pub(super) list: std::cell::RefCell<registry::List>,
    threshold: Cell<usize>,
    collecting: Cell<bool>,
    due: Cell<bool>,
}

impl ThreadState {
    pub(crate) const fn new() -> Self {
        Self {
            list: std::cell::RefCell::new(registry::List::new()),
            threshold: Cell::new(FLOOR),
            collecting: Cell::new(false),
            due: Cell::new(false),
        }
    }

    /// Collects the thread's local objects for the last time.
    pub(crate) fn exit(&self) {
        if self.list.borrow().objects.is_empty() {
            return;
        }
        // Destructors may make new garbage, and might for ever, so the rounds are few.
        for _ in 0..4 {
            match std::panic::catch_unwind(|| exclusively(|| collect(false))) {
                Ok(Collection { freed: 0, .. }) => break,
                last => last.err().into_iter().for_each(pool::discard),
            }
        }
        registry::orphan_local();
    }
}

fn with_state<R>(work: impl FnOnce(&ThreadState) -> R) -> R {
    thread::with(|local| work(&local.collector))
}

/// Collects if that is due.
#[inline(always)]
pub(crate) fn after_drain() {
    // SAFETY: the state is only read.
    let due = unsafe { thread::current_or_empty() }.collector.due.get();
    if due | SHARED_DUE.load(Relaxed) {
        collect_due();
    }
}

#[cold]
fn collect_due() {
    if SHARED_DUE.load(Relaxed) {
        collect_shared_if_free();
    }
    if with_state(|state| state.due.get()) {
        collect_local();
    }
}

impl<T: Trace> Retained<T> {
    /// Makes an object that any thread's collection may free, should it end up in a garbage
    /// cycle. Outside one it dies at its last release, which may be that of a collection that is
    /// looking at it just then.
    ///
    /// [`collect`](crate::collect) lists where it differs from a plain object.
    #[inline]
    #[cfg_attr(feature = "diagnostics", track_caller)]
    pub fn tracked(value: T) -> Self
    where
        T: Send + Sync,
    {
        let (object, entry) = Tracked::make(Origin::here::<T>(), value);
        // SAFETY: `T` is `Send` and `Sync`.
        let added = unsafe { registry::add_shared(entry, size_of::<T>()) };
        if added.is_multiple_of(STRIDE)
            && !MODEL
            && SHARED_ADDED.fetch_add(STRIDE, Relaxed) + STRIDE >= SHARED_THRESHOLD.load(Relaxed)
        {
            SHARED_DUE.store(true, Relaxed);
        }
        object
    }

    /// Like [`tracked`](Self::tracked), for a value that need not be `Send` or `Sync`. Only this
    /// thread's collections look at it, the last of them when the thread ends.
    #[inline]
    #[cfg_attr(feature = "diagnostics", track_caller)]
    pub fn tracked_local(value: T) -> Self {
        let (object, entry) = Tracked::make(Origin::here::<T>(), value);
        let added = registry::add_local(entry, size_of::<T>());
        with_state(|schedule| {
            if added >= schedule.threshold.get() {
                schedule.due.set(true);
            }
        });
        object
    }
}

/// What a collection did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Collection {
    /// The live tracked objects that it looked at.
    pub examined: usize,
    /// Those that were garbage, and are now dead.
    pub freed: usize,
    /// Those that were garbage and are still alive: their cycle has no edge that can be emptied,
    /// or a destructor has stored a handle to them. [`cycles`] shows the first kind.
    pub stuck: usize,
    /// How long it took, destructors included.
    pub pause: Duration,
}

impl fmt::Display for Collection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            examined,
            freed,
            stuck,
            pause,
        } = self;
        write!(
            f,
            "examined {examined} objects in {pause:.1?}: {freed} freed, {stuck} stuck"
        )
    }
}

/// Frees the garbage cycles among the shared objects and this thread's local ones.
///
/// It waits for another thread's collection to end. Called from a destructor that a collection
/// is running on this thread, it does nothing: that garbage is left for the next one.
///
/// # Panics
///
/// With the first panic of a destructor, once all the rest have run.
pub fn now() -> Collection {
    exclusively(|| {
        let _turn = SHARED_TURN.lock();
        collect(true)
    })
}

/// Finds the garbage cycles that [`now`] would, and describes them without freeing them.
#[must_use]
pub fn cycles() -> Cycles {
    exclusively(|| {
        let _turn = SHARED_TURN.lock();
        let taken = Taken::new(true);
        // SAFETY: the objects are from the lists just taken.
        let suspects = unsafe { pass::survey(&taken.objects()) }.suspects;
        // SAFETY: as above.
        let mut trial = unsafe { Trial::open(&suspects) };
        Cycles::new(&trial.decide(false), |index| trial.type_name(index))
    })
}

/// Waits until no other thread's collection holds a shared object.
#[cfg(feature = "diagnostics")]
pub(crate) fn wait() {
    exclusively(|| drop(SHARED_TURN.lock()));
}

/// Runs `work` unless this thread is collecting already.
fn exclusively<R: Default>(work: impl FnOnce() -> R) -> R {
    struct Finish;
    impl Drop for Finish {
        fn drop(&mut self) {
            with_state(|schedule| schedule.collecting.set(false));
        }
    }
    if with_state(|schedule| schedule.collecting.replace(true)) {
        return R::default();
    }
    let _finish = Finish;
    work()
}

fn after_a_drain(work: impl FnOnce() -> Option<Collection>) {
    if !std::thread::panicking() && !stack::in_destructor() {
        exclusively(work);
    }
}

fn collect_shared_if_free() {
    after_a_drain(|| SHARED_TURN.try_lock().map(|_turn| collect(true)));
}

fn collect_local() {
    after_a_drain(|| Some(collect(false)));
}

/// With `shared`, the caller holds [`SHARED_TURN`].
fn collect(shared: bool) -> Collection {
    // wasm has no clock.
    let start = (!cfg!(all(target_family = "wasm", target_os = "unknown"))).then(Instant::now);
    with_state(|state| state.due.set(false));
    if shared {
        SHARED_ADDED.store(0, Relaxed);
        SHARED_DUE.store(false, Relaxed);
    }
    let mut taken = Taken::new(shared);
    // As a rule no other thread waits on local objects' cells, so those are all frozen at once.
    // SAFETY: the objects are from the lists just taken.
    let survey =
        (!taken.shared.objects.is_empty()).then(|| unsafe { pass::survey(&taken.objects()) });
    let (suspects, mut examined, mut live_work) = match &survey {
        Some(survey) => (&survey.suspects, survey.cleared, survey.work),
        None => (&taken.local.objects, 0, 0),
    };
    let (mut freed, mut stuck) = (0, 0);
    let panic = {
        // SAFETY: as above.
        let mut trial = unsafe { Trial::open(suspects) };
        let graph = trial.decide(true).graph;
        trial.release(|index, alive| {
            examined += 1;
            live_work += if alive { graph.work(index) } else { 0 };
            if !graph.is_live(index) {
                *(if alive { &mut stuck } else { &mut freed }) += 1;
            }
        })
    };

    taken.sweep();
    let work = taken.len() + live_work;
    if shared {
        SHARED_THRESHOLD.store(work.max(FLOOR), Relaxed);
    }
    // A shared collection cannot tell the local work from the rest, so it counts objects alone.
    let local_work = if shared {
        taken.local.objects.len()
    } else {
        work
    };
    with_state(|schedule| schedule.threshold.set(local_work.max(FLOOR)));
    drop(taken);

    if stuck != 0 {
        log::warn!(
            target: "autorelease",
            "{stuck} garbage object(s) outlived a collection; if their cycle has no edge that can \
             be emptied, collect::cycles() shows it"
        );
    }
    pool::resume(panic);
    Collection {
        examined,
        freed,
        stuck,
        pause: start.map_or(Duration::ZERO, |start| start.elapsed()),
    }
}
