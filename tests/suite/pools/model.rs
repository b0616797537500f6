//! Random programs run on the crate and on a plain model, which must see the same things.
//!
//! A program works on lists of handles and guards. Destructors run programs of their own on the
//! same lists, so they reach into drains that are under way. Each program has a thread to itself,
//! and its last part runs after that thread's exit work.

use std::mem;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{LazyLock, mpsc};

use autorelease::{AutoreleasePool, Autoreleased, Object, Pooled, Retained, Weak};
use parking_lot::Mutex;
use proptest::collection::vec;
use proptest::prelude::*;

use crate::common::exit::{Turn, at_exit, take_turn};

proptest! {
    #![proptest_config(crate::common::proptest_config(1500))]

    #[test]
    fn the_model_predicts_every_count_and_drop(
        body in vec(op(false, 2), 0..60),
        after_exit in vec(op(false, 1), 0..8),
    ) {
        let actual = run(|| crate::common::on_thread(|| start(&body, &after_exit)));
        compare(&actual, &Model::predict(&body, &after_exit))?;
    }

    #[test]
    fn the_model_predicts_programs_that_forget_guards_and_handles(
        body in vec(op(true, 2), 0..60),
        after_exit in vec(op(true, 1), 0..8),
    ) {
        let actual = run(|| crate::common::on_leaky_thread(|| start(&body, &after_exit)));
        compare(&actual, &Model::predict(&body, &after_exit))?;
    }
}

fn compare(actual: &[Event], predicted: &[Event]) -> Result<(), TestCaseError> {
    for step in 0..actual.len().max(predicted.len()) {
        prop_assert_eq!(actual.get(step), predicted.get(step), "event {}", step);
    }
    Ok(())
}

// Programs.

/// Objects are numbered in the order that they are made.
type Id = usize;

/// Chooses from a list, counting back from the newest. On an empty list the step does nothing.
#[derive(Clone, Copy, Debug)]
struct Pick(usize);

impl Pick {
    fn index<T>(self, list: &[T]) -> Option<usize> {
        (!list.is_empty()).then(|| list.len() - 1 - self.0 % list.len())
    }

    fn of<T>(self, list: &[T]) -> Option<&T> {
        list.get(self.index(list)?)
    }

    fn take<T>(self, list: &mut Vec<T>) -> Option<T> {
        Some(list.remove(self.index(list)?))
    }
}

#[derive(Clone, Debug)]
struct Destructor {
    script: Vec<Op>,
    then_panics: bool,
}

#[derive(Clone, Debug)]
enum Op {
    New(Option<Destructor>),
    Retain(Pick),
    Release(Pick),
    /// Autoreleases a strong handle, and holds the result.
    Autorelease(Pick),
    TryAutorelease(Pick),
    /// Makes an object and autoreleases it, holding nothing.
    Temporary(Option<Destructor>),
    /// Enough plain temporaries to regrow a buffer.
    Burst(usize),
    RetainHeld(Pick),
    DropHeld(Pick),
    Add {
        pool: Pick,
        strong: Pick,
    },
    Alloc(Pick, Option<Destructor>),
    RetainLent(Pick),
    Downgrade(Pick),
    Upgrade(Pick),
    DropWeak(Pick),
    Open,
    Clear(Pick),
    Drain(Pick),
    /// Drops a guard while unwinding.
    Unwind(Pick),
    ForgetPool(Pick),
    ForgetHeld(Pick),
}

/// The payload of the panic that [`Op::Unwind`] starts.
const UNWIND: Id = Id::MAX;

/// `depth` is how many levels of destructors may have scripts.
fn op(forgets: bool, depth: u32) -> BoxedStrategy<Op> {
    let script = match depth {
        0 => Just(Vec::new()).boxed(),
        _ => vec(op(forgets, depth - 1), 0..5).boxed(),
    };
    let destructor =
        (script, prop::bool::weighted(0.2)).prop_map(|(script, then_panics)| Destructor {
            script,
            then_panics,
        });
    let value = prop::option::weighted(0.7, destructor).boxed();
    let pick = || prop_oneof![Just(0), 0..8_usize].prop_map(Pick);
    let ordinary = prop_oneof![
        10 => value.clone().prop_map(Op::New),
        4 => pick().prop_map(Op::Retain),
        3 => pick().prop_map(Op::Release),
        7 => pick().prop_map(Op::Autorelease),
        2 => pick().prop_map(Op::TryAutorelease),
        6 => value.clone().prop_map(Op::Temporary),
        1 => (1..40_usize).prop_map(Op::Burst),
        1 => pick().prop_map(Op::RetainHeld),
        7 => pick().prop_map(Op::DropHeld),
        3 => (pick(), pick()).prop_map(|(pool, strong)| Op::Add { pool, strong }),
        4 => (pick(), value).prop_map(|(pool, value)| Op::Alloc(pool, value)),
        2 => pick().prop_map(Op::RetainLent),
        4 => pick().prop_map(Op::Downgrade),
        2 => pick().prop_map(Op::Upgrade),
        1 => pick().prop_map(Op::DropWeak),
        8 => Just(Op::Open),
        3 => pick().prop_map(Op::Clear),
        4 => pick().prop_map(Op::Drain),
        1 => pick().prop_map(Op::Unwind),
    ];
    if !forgets {
        return ordinary.boxed();
    }
    prop_oneof![
        40 => ordinary,
        1 => pick().prop_map(Op::ForgetPool),
        1 => pick().prop_map(Op::ForgetHeld),
    ]
    .boxed()
}

#[derive(Debug, PartialEq)]
enum Event {
    Dropped(Id),
    /// A step ended in the panic of this object's destructor.
    Panicked(Id),
    Stepped(View),
}

/// What a program can see. It has no weak handles of its own, which would keep every release off
/// the path for a sole owner.
#[derive(Debug, PartialEq)]
struct View {
    strong: Vec<(Id, usize)>,
    held: Vec<(Id, usize)>,
    lent: Vec<(Id, usize)>,
    /// Strong and weak counts.
    weak: Vec<(usize, usize)>,
    pool_lens: Vec<usize>,
}

impl View {
    /// A step that lets go of something, until there is nothing left.
    fn next_cleanup(&self) -> Option<Op> {
        let steps = [
            (self.pool_lens.len(), Op::Drain(Pick(1))),
            (self.held.len(), Op::DropHeld(Pick(0))),
            (self.strong.len(), Op::Release(Pick(0))),
            (self.weak.len(), Op::DropWeak(Pick(0))),
        ];
        steps
            .into_iter()
            .find(|(left, _)| *left > 0)
            .map(|(_, op)| op)
    }
}

// The model.

type FrameId = usize;
type Ticket = usize;

#[derive(Clone, Copy, PartialEq)]
enum Entry {
    Added(Id),
    Autoreleased(Id),
    /// An autorelease whose handle is still held.
    Held(Ticket),
}

#[derive(Default)]
struct Model {
    counts: Vec<usize>,
    destructors: Vec<Option<Destructor>>,
    frames: Vec<Vec<Entry>>,
    /// The open frames, oldest first.
    stack: Vec<FrameId>,
    /// The frames that were open when the thread exited.
    set_aside: Vec<FrameId>,
    tickets: Ticket,
    unwinding_or_exiting: bool,

    strong: Vec<Id>,
    held: Vec<(Id, Ticket)>,
    lent: Vec<(FrameId, Id)>,
    weak: Vec<Id>,
    pools: Vec<FrameId>,
    events: Vec<Event>,
}

/// A step's panic, if it has one.
type Panic = Option<Id>;

impl Model {
    fn predict(body: &[Op], after_exit: &[Op]) -> Vec<Event> {
        let mut model = Self::default();
        body.iter().for_each(|op| model.step(op));
        model.exit();
        after_exit.iter().for_each(|op| model.step(op));
        while let Some(op) = model.view().next_cleanup() {
            model.step(&op);
        }
        model.events
    }

    fn step(&mut self, op: &Op) {
        let panic = self.apply(op);
        self.events.extend(panic.map(Event::Panicked));
        self.events.push(Event::Stepped(self.view()));
    }

    fn apply(&mut self, op: &Op) -> Panic {
        match op {
            Op::New(destructor) => {
                let id = self.make(destructor);
                self.strong.push(id);
            }
            Op::Retain(pick) => self.retain(*pick.of(&self.strong)?),
            Op::Release(pick) => {
                return pick.take(&mut self.strong).and_then(|id| self.release(id));
            }
            Op::TryAutorelease(pick) if self.stack.is_empty() => {
                let id = pick.take(&mut self.strong)?;
                self.strong.push(id);
            }
            Op::Autorelease(pick) | Op::TryAutorelease(pick) => {
                let id = pick.take(&mut self.strong)?;
                let held = self.autorelease(id);
                self.held.push(held);
            }
            Op::Temporary(destructor) => {
                let id = self.make(destructor);
                let held = self.autorelease(id);
                return self.drop_held(held);
            }
            Op::Burst(n) => (0..*n).for_each(|_| _ = self.apply(&Op::Temporary(None))),
            Op::RetainHeld(pick) => self.retain(pick.of(&self.held)?.0),
            Op::DropHeld(pick) => return pick.take(&mut self.held).and_then(|h| self.drop_held(h)),
            Op::Add { pool, strong } => {
                let (frame, id) = (*pool.of(&self.pools)?, strong.take(&mut self.strong)?);
                self.add(frame, id);
            }
            Op::Alloc(pool, destructor) => {
                let (frame, id) = (*pool.of(&self.pools)?, self.make(destructor));
                self.add(frame, id);
            }
            Op::RetainLent(pick) => self.retain(pick.of(&self.lent)?.1),
            Op::Downgrade(pick) => self.weak.push(*pick.of(&self.strong)?),
            Op::Upgrade(pick) => {
                self.retain(*pick.of(&self.weak).filter(|&&id| self.counts[id] > 0)?)
            }
            Op::DropWeak(pick) => _ = pick.take(&mut self.weak),
            Op::Open => {
                let frame = self.open();
                self.pools.push(frame);
            }
            Op::Clear(pick) => {
                let frame = pick.take(&mut self.pools)?;
                let panic = self.drain(frame);
                self.pools.push(frame);
                return panic;
            }
            Op::Drain(pick) => {
                return pick
                    .take(&mut self.pools)
                    .and_then(|frame| self.close(frame));
            }
            Op::Unwind(pick) => {
                let frame = pick.take(&mut self.pools)?;
                let before = mem::replace(&mut self.unwinding_or_exiting, true);
                self.close(frame);
                self.unwinding_or_exiting = before;
                return Some(UNWIND);
            }
            Op::ForgetPool(pick) => _ = pick.take(&mut self.pools),
            Op::ForgetHeld(pick) => _ = pick.take(&mut self.held),
        }
        None
    }

    fn make(&mut self, destructor: &Option<Destructor>) -> Id {
        self.counts.push(1);
        self.destructors.push(destructor.clone());
        self.counts.len() - 1
    }

    fn retain(&mut self, id: Id) {
        self.counts[id] += 1;
        self.strong.push(id);
    }

    fn release(&mut self, id: Id) -> Panic {
        self.counts[id] -= 1;
        let destructor = self.destructors[id].take_if(|_| self.counts[id] == 0)?;
        self.events.push(Event::Dropped(id));
        destructor.script.iter().for_each(|op| self.step(op));
        destructor.then_panics.then_some(id)
    }

    fn autorelease(&mut self, id: Id) -> (Id, Ticket) {
        self.tickets += 1;
        if let Some(&top) = self.stack.last() {
            self.frames[top].push(Entry::Held(self.tickets));
        }
        (id, self.tickets)
    }

    fn drop_held(&mut self, (id, ticket): (Id, Ticket)) -> Panic {
        let mut entries = self.frames.iter_mut().flatten();
        let Some(entry) = entries.find(|entry| **entry == Entry::Held(ticket)) else {
            return self.release(id);
        };
        *entry = Entry::Autoreleased(id);
        None
    }

    fn add(&mut self, frame: FrameId, id: Id) {
        self.frames[frame].push(Entry::Added(id));
        self.lent.push((frame, id));
    }

    fn open(&mut self) -> FrameId {
        self.stack.push(self.frames.len());
        self.frames.push(Vec::new());
        self.frames.len() - 1
    }

    fn drain(&mut self, frame: FrameId) -> Panic {
        self.lent.retain(|&(lender, _)| lender != frame);
        let mut first = None;
        while let Some(entry) = self.frames[frame].pop() {
            if let Entry::Added(id) | Entry::Autoreleased(id) = entry {
                first = first.or(self.release(id));
            }
        }
        first.filter(|_| !self.unwinding_or_exiting)
    }

    fn close(&mut self, frame: FrameId) -> Panic {
        let panic = self.drain(frame);
        self.stack.retain(|&open| open != frame);
        panic
    }

    /// Open frames leave the stack and keep what they lent. Their autoreleases drain as one pool,
    /// and again for as long as destructors leave pools open.
    fn exit(&mut self) {
        self.unwinding_or_exiting = true;
        loop {
            self.set_aside.append(&mut self.stack);
            let mut due = Vec::new();
            for &frame in &self.set_aside {
                let unlent = |entry: &mut Entry| !matches!(entry, Entry::Added(_));
                due.extend(self.frames[frame].extract_if(.., unlent));
            }
            due.retain(|entry| matches!(entry, Entry::Autoreleased(_)));
            if due.is_empty() {
                return;
            }
            let last = self.open();
            self.frames[last] = due;
            self.close(last);
        }
    }

    fn view(&self) -> View {
        let counted = |id: Id| (id, self.counts[id]);
        let weak_counts = |&id: &Id| match self.counts[id] {
            0 => (0, 0),
            strong => (strong, self.weak.iter().filter(|&&to| to == id).count()),
        };
        View {
            strong: self.strong.iter().map(|&id| counted(id)).collect(),
            held: self.held.iter().map(|&(id, _)| counted(id)).collect(),
            lent: self.lent.iter().map(|&(_, id)| counted(id)).collect(),
            weak: self.weak.iter().map(weak_counts).collect(),
            pool_lens: self
                .pools
                .iter()
                .map(|&frame| self.frames[frame].len())
                .collect(),
        }
    }
}

// The same programs on the crate.

/// It has no drop glue, which gives it other paths through a drain.
struct Plain {
    id: Id,
}

struct Scripted {
    id: Id,
    destructor: Destructor,
}

impl Drop for Scripted {
    fn drop(&mut self) {
        with(|real| real.events.push(Event::Dropped(self.id)));
        self.destructor.script.iter().for_each(step);
        if self.destructor.then_panics {
            panic::resume_unwind(Box::new(self.id));
        }
    }
}

enum Either<P, S> {
    Plain(P),
    Scripted(S),
}

/// Evaluates one expression for either type.
macro_rules! either {
    ($value:expr, $name:ident => $body:expr) => {
        match $value {
            Either::Plain($name) => $body,
            Either::Scripted($name) => $body,
        }
    };
}

/// Like `either!`, and wraps the result the same way.
macro_rules! map {
    ($value:expr, $name:ident => $body:expr) => {
        match $value {
            Either::Plain($name) => Either::Plain($body),
            Either::Scripted($name) => Either::Scripted($body),
        }
    };
}

type Strong = Either<Retained<Plain>, Retained<Scripted>>;
type Lent = Either<Pooled<'static, Plain>, Pooled<'static, Scripted>>;

#[derive(Default)]
struct Real {
    strong: Vec<Strong>,
    held: Vec<Either<Autoreleased<Plain>, Autoreleased<Scripted>>>,
    lent: Vec<(FrameId, Lent)>,
    weak: Vec<Either<Weak<Plain>, Weak<Scripted>>>,
    pools: Vec<(FrameId, AutoreleasePool)>,
    opened: usize,
    events: Vec<Event>,
}

/// The running program's lists. They must last through its thread's exit, as a key-based
/// thread-local does not, so they are static and programs take turns.
static REAL: LazyLock<Mutex<OneThreadsLists>> = LazyLock::new(Mutex::default);
static MADE: AtomicUsize = AtomicUsize::new(0);

#[derive(Default)]
struct OneThreadsLists(Real);

// SAFETY: `run` lets one thread at a time use the lists, and that thread empties them as it ends.
unsafe impl Send for OneThreadsLists {}

/// `work` must run no destructor.
fn with<R>(work: impl FnOnce(&mut Real) -> R) -> R {
    work(&mut REAL.try_lock().expect("the lists are in use").0)
}

/// The events of the program that `start_and_join` runs on a new thread.
fn run(start_and_join: impl FnOnce() -> mpsc::Receiver<Vec<Event>>) -> Vec<Event> {
    static ONE_PROGRAM: Mutex<()> = Mutex::new(());
    let _only = ONE_PROGRAM.lock();
    MADE.store(0, Ordering::Relaxed);
    start_and_join().recv().unwrap()
}

/// The events arrive when this thread ends.
fn start(body: &[Op], after_exit: &[Op]) -> mpsc::Receiver<Vec<Event>> {
    let (sender, events) = mpsc::channel();
    let after_exit = after_exit.to_vec();
    take_turn(Turn::After);
    at_exit(move || {
        after_exit.iter().for_each(step);
        while let Some(op) = with(|real| real.view()).next_cleanup() {
            step(&op);
        }
        sender.send(with(mem::take).events).unwrap();
    });
    // A thread that has not used the crate has no exit work.
    AutoreleasePool::new().drain();
    body.iter().for_each(step);
    events
}

fn step(op: &Op) {
    let panic = panic::catch_unwind(AssertUnwindSafe(|| apply(op))).err();
    let panic = panic.map(|payload| *payload.downcast::<Id>().expect("the crate panicked"));
    with(|real| {
        real.events.extend(panic.map(Event::Panicked));
        real.events.push(Event::Stepped(real.view()));
    });
}

/// Runs the steps that may reach a destructor, and so may not keep the lists borrowed.
fn apply(op: &Op) -> Option<()> {
    match op {
        Op::Release(pick) => {
            either!(with(|real| pick.take(&mut real.strong))?, it => Retained::release(it));
        }
        Op::Temporary(destructor) => either!(make(destructor), it => drop(it.autorelease())),
        Op::Burst(n) => (0..*n).for_each(|_| _ = apply(&Op::Temporary(None))),
        Op::DropHeld(pick) => drop(with(|real| pick.take(&mut real.held))),
        Op::Clear(pick) => {
            let (frame, mut pool) = with(|real| real.take_pool(*pick))?;
            let ended = panic::catch_unwind(AssertUnwindSafe(|| pool.clear()));
            with(|real| real.pools.push((frame, pool)));
            ended.unwrap_or_else(|payload| panic::resume_unwind(payload));
        }
        Op::Drain(pick) => with(|real| real.take_pool(*pick))?.1.drain(),
        Op::Unwind(pick) => {
            let _guard = with(|real| real.take_pool(*pick))?;
            panic::resume_unwind(Box::new(UNWIND));
        }
        _ => with(|real| real.apply(op))?,
    }
    Some(())
}

fn make(destructor: &Option<Destructor>) -> Strong {
    let id = MADE.fetch_add(1, Ordering::Relaxed);
    match destructor.clone() {
        None => Either::Plain(Retained::new(Plain { id })),
        Some(destructor) => Either::Scripted(Retained::new(Scripted { id, destructor })),
    }
}

impl Real {
    fn apply(&mut self, op: &Op) -> Option<()> {
        match op {
            Op::New(destructor) => self.strong.push(make(destructor)),
            Op::Retain(pick) => self
                .strong
                .push(map!(pick.of(&self.strong)?, it => it.retain())),
            Op::Autorelease(pick) => {
                self.held
                    .push(map!(pick.take(&mut self.strong)?, it => it.autorelease()));
            }
            Op::TryAutorelease(pick) => {
                match map!(pick.take(&mut self.strong)?, it => it.try_autorelease()) {
                    Either::Plain(Ok(held)) => self.held.push(Either::Plain(held)),
                    Either::Scripted(Ok(held)) => self.held.push(Either::Scripted(held)),
                    refused => self
                        .strong
                        .push(map!(refused, it => it.err()?.into_inner())),
                }
            }
            Op::RetainHeld(pick) => self
                .strong
                .push(map!(pick.of(&self.held)?, it => it.retain())),
            Op::Add { pool, strong } => {
                let (frame, pool) = pool.of(&self.pools)?;
                let lent = map!(strong.take(&mut self.strong)?, it => unbound(pool.add(it)));
                self.lent.push((*frame, lent));
            }
            Op::Alloc(pool, destructor) => {
                let (frame, pool) = pool.of(&self.pools)?;
                let value = map!(make(destructor), it => Retained::into_inner(it).unwrap());
                self.lent
                    .push((*frame, map!(value, it => unbound(pool.alloc(it)))));
            }
            Op::RetainLent(pick) => {
                self.strong
                    .push(map!(&pick.of(&self.lent)?.1, it => it.retain()));
            }
            Op::Downgrade(pick) => {
                self.weak
                    .push(map!(pick.of(&self.strong)?, it => Retained::downgrade(it)));
            }
            Op::Upgrade(pick) => self
                .strong
                .push(map!(pick.of(&self.weak)?, it => it.upgrade()?)),
            Op::DropWeak(pick) => drop(pick.take(&mut self.weak)),
            Op::Open => {
                self.opened += 1;
                self.pools.push((self.opened, AutoreleasePool::new()));
            }
            Op::ForgetPool(pick) => mem::forget(pick.take(&mut self.pools)),
            Op::ForgetHeld(pick) => mem::forget(pick.take(&mut self.held)),
            _ => unreachable!("{op:?} may run a destructor"),
        }
        Some(())
    }

    /// Ends the pool's borrows, as the compiler would.
    fn take_pool(&mut self, pick: Pick) -> Option<(FrameId, AutoreleasePool)> {
        let (frame, pool) = pick.take(&mut self.pools)?;
        self.lent.retain(|&(lender, _)| lender != frame);
        Some((frame, pool))
    }

    fn view(&self) -> View {
        macro_rules! counted {
            ($handles:expr) => {
                $handles.map(|any| either!(any, it => (it.id, it.retain_count()))).collect()
            };
        }
        let weak = self.weak.iter();
        View {
            strong: counted!(self.strong.iter()),
            held: counted!(self.held.iter()),
            lent: counted!(self.lent.iter().map(|(_, lent)| lent)),
            weak: weak
                .map(|any| either!(any, it => (it.strong_count(), it.weak_count())))
                .collect(),
            pool_lens: self.pools.iter().map(|(_, pool)| pool.len()).collect(),
        }
    }
}

fn unbound<T>(lent: Pooled<'_, T>) -> Pooled<'static, T> {
    // SAFETY: it goes into `Real::lent`, and `take_pool` removes it before its pool drains.
    unsafe { mem::transmute(lent) }
}
