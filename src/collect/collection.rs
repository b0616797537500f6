//! The steps of one collection.

use std::borrow::Borrow;
use std::fmt;
use std::time::Duration;

use super::batch::{Batch, Survivors};
use super::entry::{Entry, SharedEntry};
use super::generations::{OLDEST, Taken};
use super::graph::Graph;
use super::local::{self, ThreadState};
use super::process::Scanning;
use super::shared::{self, Ticket};
use super::{Cycles, Unlinked, trial};
use crate::pool;
use crate::runtime::sync::MODEL;

/// With more shared objects than this, a survey comes first. The limit bounds how long other
/// threads wait for a live object. As a rule no other thread waits for a local one.
const MOST_UNSURVEYED: usize = if MODEL { 1 } else { 4096 };

/// What a collection did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Collection {
    /// The live tracked objects that it looked at.
    pub examined: usize,
    /// Those that were garbage, and are now dead.
    pub freed: usize,
    /// Those that were garbage and are still alive: their cycle has no edge that can be emptied,
    /// or a destructor has stored a handle to them. [`cycles`](super::cycles) shows the first kind.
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

/// Which objects a collection takes.
#[derive(Clone, Copy)]
pub(super) enum Extent {
    /// The generations that are due.
    Due,
    /// All of this thread's local objects.
    Local,
    /// Those, and all the shared ones.
    Everything,
}

/// One collection, from the start of its scan.
struct Collector {
    batch: Batch,
    unlinked: Unlinked,
    /// It has one if it takes shared objects.
    ticket: Option<Ticket>,
    local_depth: usize,
    examined: usize,
}

impl Collector {
    /// Takes the batch, and surveys it if it is large.
    fn begin(extent: Extent) -> (Self, Scanning) {
        let (scanning, ticket, shared);
        match extent {
            Extent::Due => {
                let nursery = local::with(ThreadState::reset_counts);
                if nursery.is_some() {
                    shared::wait_for_backlog();
                }
                scanning = Scanning::begin();
                let is_due = nursery.is_some() || shared::has_unclaimed();
                (ticket, shared) = is_due.then(|| Ticket::take_due(nursery)).unzip();
            }
            Extent::Local => (scanning, ticket, shared) = (Scanning::begin(), None, None),
            Extent::Everything => {
                local::with(ThreadState::reset_counts);
                let (claim, mut taken) = Ticket::claim_all();
                scanning = Scanning::begin();
                claim.inherit(&mut taken);
                (ticket, shared) = (Some(claim), Some(taken));
            }
        }
        let shared = shared.unwrap_or_else(Taken::nothing);
        // A cycle may have objects of both kinds, so the local generations go at least as deep.
        let depth = match extent {
            Extent::Due => shared.depth,
            Extent::Local | Extent::Everything => OLDEST,
        };
        let local = local::with(|state| state.take(depth));
        let mut this = Self {
            local_depth: local.depth,
            batch: Batch::new(shared, local),
            unlinked: Unlinked::new(),
            ticket,
            examined: 0,
        };
        if this.needs_survey() {
            let progress = Ticket::progress(this.ticket.as_ref());
            let guess = trial::survey(&mut this.batch, &mut this.unlinked, progress);
            this.put_back_live(&guess);
        }
        (this, scanning)
    }

    /// A survey traces garbage for nothing, so it is left out of a young batch if the thread's last
    /// large one was garbage.
    fn needs_survey(&self) -> bool {
        let old = self.batch.entries().len() - self.batch.young_len();
        self.batch.shared_len() > MOST_UNSURVEYED
            && (old > MOST_UNSURVEYED || !local::with(|state| state.expects_garbage.get()))
    }

    /// Leaves only the graph's garbage in the batch.
    fn put_back_live(&mut self, graph: &Graph) {
        if !graph.has_live() {
            return;
        }
        let verdicts = graph.verdicts().map(|(work, live)| live.then_some(work));
        self.examined += verdicts.clone().flatten().filter(|&work| work != 0).count();
        let survivors = self.batch.sift(verdicts);
        put_back(survivors, self.ticket.as_ref(), self.local_depth);
    }
}

fn put_back(
    (shared, local): (Survivors<SharedEntry>, Survivors<Entry>),
    ticket: Option<&Ticket>,
    local_depth: usize,
) {
    if let Some(ticket) = ticket {
        ticket.put_back(shared, local.work);
    }
    if local.work != 0 {
        local::with(|state| state.put_back(local, local_depth));
    }
}

/// Frees the garbage cycles among those objects. The result has no `pause`.
pub(super) fn collect(extent: Extent) -> Collection {
    let (mut this, scanning) = Collector::begin(extent);
    let progress = Ticket::progress(this.ticket.as_ref());
    let graph = trial::condemn(&mut this.batch, &mut this.unlinked, progress);
    this.put_back_live(&graph);
    drop(scanning);

    let garbage = this.batch.entries().len();
    if this.examined + garbage > MOST_UNSURVEYED {
        local::with(|state| state.expects_garbage.set(this.examined < garbage / 4));
    }
    // SAFETY: the trial condemned all but the live objects, which have left the batch.
    let panic = unsafe { this.batch.release(this.unlinked, progress) };

    let works = graph.verdicts().filter(|(_, live)| !live);
    let (shared, local) = this.batch.sift(works.map(|(work, _)| Some(work)));
    let mut stuck = 0;
    let shared_entries = shared.lists.0.iter().flatten().map(Borrow::borrow);
    for entry in local.lists.0.iter().flatten().chain(shared_entries) {
        // Only now, so that no weak handle leads to an object that is about to die.
        entry.unmark();
        stuck += usize::from(entry.is_alive());
    }
    put_back((shared, local), this.ticket.as_ref(), this.local_depth);
    drop(this.ticket);

    if stuck != 0 {
        log::warn!(
            target: "autorelease",
            "{stuck} garbage object(s) outlived a collection; if their cycle has no edge that can \
             be emptied, collect::cycles() shows it"
        );
    }
    pool::resume(panic);
    Collection {
        examined: this.examined + garbage,
        freed: garbage - stuck,
        stuck,
        pause: Duration::ZERO,
    }
}

/// Finds the garbage cycles among all the objects, and frees none.
pub(super) fn describe() -> Cycles {
    let (mut this, scanning) = Collector::begin(Extent::Everything);
    let progress = Ticket::progress(this.ticket.as_ref());
    let (graph, type_names) = trial::describe(&mut this.batch, &mut this.unlinked, progress);
    let everything = (this.batch).sift(graph.verdicts().map(|(work, _)| Some(work)));
    put_back(everything, this.ticket.as_ref(), this.local_depth);
    drop(scanning);
    pool::resume(this.unlinked.release(|| false, progress));
    drop(this.ticket);
    Cycles::new(&graph, &type_names)
}
