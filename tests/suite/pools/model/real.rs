//! Runs a program on the crate.

use std::panic::{self, AssertUnwindSafe};
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{LazyLock, mpsc};
use std::{iter, mem};

use autorelease::{AutoreleasePool, Autoreleased, Object, Pooled, Retained, Weak};
use parking_lot::Mutex;

use super::program::{Destructor, Event, FrameId, Id, NESTED, Op, Pick, Shape, UNWIND, View};
use super::values::{Node, Plain, Text, Value};
use crate::common::exit::{Turn, at_exit, take_turn};

struct Scripted {
    id: Id,
    destructor: Destructor,
}

impl Value for Scripted {
    fn id(&self) -> Id {
        self.id
    }
}

impl Drop for Scripted {
    fn drop(&mut self) {
        if ENDED.load(Ordering::Relaxed) {
            return;
        }
        with(|real| real.events.push(Event::Dropped(self.id)));
        self.destructor.script.iter().for_each(step);
        if self.destructor.then_panics {
            panic::resume_unwind(Box::new(self.id));
        }
    }
}

#[derive(Clone, Copy)]
enum Any<P, S, W, T> {
    Plain(P),
    Scripted(S),
    Words(W),
    Text(T),
}

/// Evaluates one expression for any of the types.
macro_rules! any {
    ($value:expr, $name:ident => $body:expr) => {
        match $value {
            Any::Plain($name) => $body,
            Any::Scripted($name) => $body,
            Any::Words($name) => $body,
            Any::Text($name) => $body,
        }
    };
}

/// Like `any!`, and wraps the result the same way.
macro_rules! map {
    ($value:expr, $name:ident => $body:expr) => {
        match $value {
            Any::Plain($name) => Any::Plain($body),
            Any::Scripted($name) => Any::Scripted($body),
            Any::Words($name) => Any::Words($body),
            Any::Text($name) => Any::Text($body),
        }
    };
}

macro_rules! AnyOf {
    ($handle:ident) => { Any<$handle<Plain>, $handle<Scripted>, $handle<[Id]>, $handle<str>> };
}

type Unbound<T> = Pooled<'static, T>;
type Strong = AnyOf!(Retained);
type Lent = AnyOf!(Unbound);
type AnyAutoreleased = AnyOf!(Autoreleased);
type AnyWeak = AnyOf!(Weak);

/// A guard in a place that does not move, so that the lists can borrow it.
type Guard = Rc<AutoreleasePool>;

#[derive(Default)]
struct Real {
    strong: Vec<Strong>,
    held: Vec<AnyAutoreleased>,
    lent: Vec<(FrameId, Lent)>,
    /// Every object that an `alloc` made, rings apart. Each is checked just before its pool drains.
    made: Vec<(FrameId, Id, Lent)>,
    rings: Vec<(FrameId, Unbound<Node<'static>>)>,
    texts: Vec<(FrameId, &'static AutoreleasePool, Text)>,
    unsettled: Vec<Id>,
    weak: Vec<(Id, AnyWeak)>,
    pools: Vec<(FrameId, Guard)>,
    opened: usize,
    events: Vec<Event>,
}

/// The running program's lists. They must last through its thread's exit, as a key-based
/// thread-local does not, so they are static and programs take turns.
static REAL: LazyLock<Mutex<OneThreadsLists>> = LazyLock::new(Mutex::default);
static MADE: AtomicUsize = AtomicUsize::new(0);
/// Whether the program has sent its events. A pool that it opened after the thread's exit work and
/// then forgot may still release its autoreleases, and they must not reach the next program's lists.
static ENDED: AtomicBool = AtomicBool::new(false);

#[derive(Default)]
struct OneThreadsLists(Real);

// SAFETY: `run` lets one thread at a time use the lists, and that thread empties them as it ends.
unsafe impl Send for OneThreadsLists {}

/// `work` must run no destructor.
fn with<R>(work: impl FnOnce(&mut Real) -> R) -> R {
    work(&mut REAL.try_lock().expect("the lists are in use").0)
}

/// The events of the program that `start_and_join` runs on a new thread.
pub fn run(start_and_join: impl FnOnce() -> mpsc::Receiver<Vec<Event>>) -> Vec<Event> {
    static ONE_PROGRAM: Mutex<()> = Mutex::new(());
    let _only = ONE_PROGRAM.lock();
    MADE.store(0, Ordering::Relaxed);
    ENDED.store(false, Ordering::Relaxed);
    start_and_join().recv().unwrap()
}

/// The events arrive when this thread ends.
pub fn start(body: &[Op], after_exit: &[Op]) -> mpsc::Receiver<Vec<Event>> {
    let (sender, events) = mpsc::channel();
    let after_exit = after_exit.to_vec();
    take_turn(Turn::After);
    at_exit(move || {
        after_exit.iter().for_each(step);
        while let Some(op) = with(|real| real.view()).next_cleanup() {
            step(&op);
        }
        ENDED.store(true, Ordering::Relaxed);
        sender.send(with(mem::take).events).unwrap();
    });
    // A thread that has not used the crate has no exit work.
    AutoreleasePool::new().drain();
    body.iter().for_each(step);
    events
}

fn step(op: &Op) {
    let unsettled = with(|real| real.unsettled.len());
    let panic = panic::catch_unwind(AssertUnwindSafe(|| apply(op))).err();
    let panic = panic.map(|payload| *payload.downcast::<Id>().expect("the crate panicked"));
    with(|real| {
        real.unsettled.truncate(unsettled);
        real.events.extend(panic.map(Event::Panicked));
        real.events.push(Event::Stepped(real.view()));
    });
}

/// Runs the steps that may reach a destructor, and so may not keep the lists borrowed.
fn apply(op: &Op) -> Option<()> {
    match op {
        Op::Release(pick) => {
            any!(with(|real| pick.take(&mut real.strong))?, it => Retained::release(it));
        }
        Op::Temporary(destructor) => any!(make(destructor), it => drop(it.autorelease())),
        Op::Burst(n) => (0..*n).for_each(|_| _ = apply(&Op::Temporary(None))),
        Op::DropHeld(pick) => drop(with(|real| pick.take(&mut real.held))),
        Op::Clear(pick) => {
            let (frame, mut pool) = with(|real| real.take_pool(*pick))?;
            let ended = panic::catch_unwind(AssertUnwindSafe(|| pool.clear()));
            with(|real| real.pools.push((frame, Rc::new(pool))));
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

fn next_id() -> Id {
    MADE.fetch_add(1, Ordering::Relaxed)
}

fn make(destructor: &Option<Destructor>) -> Strong {
    let id = next_id();
    match destructor.clone() {
        None => Any::Plain(Retained::new(Plain { id })),
        Some(destructor) => Any::Scripted(Retained::new(Scripted { id, destructor })),
    }
}

fn alloc(pool: &'static AutoreleasePool, id: Id, destructor: &Option<Destructor>) -> Lent {
    match destructor.clone() {
        None => Any::Plain(pool.alloc(Plain { id })),
        Some(destructor) => Any::Scripted(pool.alloc(Scripted { id, destructor })),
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
                    Any::Plain(Ok(held)) => self.held.push(Any::Plain(held)),
                    Any::Scripted(Ok(held)) => self.held.push(Any::Scripted(held)),
                    Any::Words(Ok(held)) => self.held.push(Any::Words(held)),
                    Any::Text(Ok(held)) => self.held.push(Any::Text(held)),
                    refused => self
                        .strong
                        .push(map!(refused, it => it.err()?.into_inner())),
                }
            }
            Op::RetainHeld(pick) => self
                .strong
                .push(map!(pick.of(&self.held)?, it => it.retain())),
            Op::Add { pool, strong } => {
                let (frame, pool) = self.borrow_pool(*pool)?;
                let lent = map!(strong.take(&mut self.strong)?, it => pool.add(it));
                self.lent.push((frame, lent));
            }
            Op::Alloc(pool, destructor) => {
                let ((frame, pool), id) = (self.borrow_pool(*pool)?, next_id());
                self.lend(frame, id, alloc(pool, id, destructor));
            }
            Op::AllocMany {
                pool,
                shape,
                len,
                survivors,
            } => {
                let ((frame, pool), first) = (self.borrow_pool(*pool)?, self.made.len());
                for id in (0..*len).map(|_| next_id()) {
                    let object = match *shape {
                        Shape::Plain => alloc(pool, id, &None),
                        Shape::Scripted => alloc(pool, id, &Some(Destructor::default())),
                        Shape::Words(len) => Any::Words(pool.alloc_slice_copy(&vec![id; len])),
                    };
                    self.made.push((frame, id, object));
                }
                for position in survivors {
                    let object = self.made[first + position].2;
                    self.strong.push(map!(object, it => it.retain()));
                    self.lent.push((frame, object));
                }
            }
            Op::AllocRing(pool, len) => {
                let (frame, pool) = self.borrow_pool(*pool)?;
                self.rings
                    .push((frame, Node::ring(pool, (0..*len).map(|_| next_id()))));
            }
            &Op::AllocIter {
                pool,
                len,
                hint,
                nested,
                then_panics,
            } => {
                let ((frame, pool), id) = (self.borrow_pool(pool)?, next_id());
                let words = (0..len).map(|index| {
                    if let Some(hint) = nested.filter(|_| index < NESTED) {
                        let inner = next_id();
                        let words = pool.alloc_iter(hint.of(iter::repeat_n(inner, len)));
                        self.lend(frame, inner, Any::Words(words));
                    }
                    if then_panics && index == len - 1 {
                        panic::resume_unwind(Box::new(id));
                    }
                    id
                });
                let words = pool.alloc_iter(hint.of(words));
                assert_eq!(words.len(), len);
                self.lend(frame, id, Any::Words(words));
            }
            Op::Begin { pool, as_vector } => {
                let (frame, pool) = self.borrow_pool(*pool)?;
                self.texts
                    .push((frame, pool, Text::begin(pool, next_id(), *as_vector)));
            }
            Op::Grow(pick, more) => {
                let (frame, pool, mut text) = pick.take(&mut self.texts)?;
                text.grow(*more);
                self.texts.push((frame, pool, text));
            }
            Op::Shrink(pick) => {
                let index = pick.index(&self.texts)?;
                self.texts[index].2.shrink();
            }
            Op::Finish(pick) => {
                let (frame, pool, text) = pick.take(&mut self.texts)?;
                let (id, len) = (text.as_str().id(), text.as_str().len());
                let text = text.finish(pool);
                assert_eq!(text.len(), len);
                self.lend(frame, id, Any::Text(text));
            }
            Op::Abandon(pick) => drop(pick.take(&mut self.texts)),
            Op::RetainLent(pick) => {
                self.strong
                    .push(map!(&pick.of(&self.lent)?.1, it => it.retain()));
            }
            Op::Downgrade(pick) => {
                let strong = pick.of(&self.strong)?;
                let weak = map!(strong, it => Retained::downgrade(it));
                self.weak.push((any!(strong, it => it.id()), weak));
            }
            Op::Upgrade(pick) => {
                let (_, weak) = pick.of(&self.weak).filter(|(id, _)| self.is_settled(*id))?;
                self.strong.push(map!(weak, it => it.upgrade()?));
            }
            Op::DropWeak(pick) => drop(pick.take(&mut self.weak)),
            Op::Open => {
                self.opened += 1;
                self.pools.push((self.opened, Guard::default()));
            }
            Op::ForgetPool(pick) => mem::forget(pick.take(&mut self.pools)),
            Op::ForgetHeld(pick) => mem::forget(pick.take(&mut self.held)),
            _ => unreachable!("{op:?} may run a destructor"),
        }
        Some(())
    }

    fn lend(&mut self, frame: FrameId, id: Id, object: Lent) {
        self.made.push((frame, id, object));
        self.lent.push((frame, object));
    }

    fn borrow_pool(&self, pick: Pick) -> Option<(FrameId, &'static AutoreleasePool)> {
        let (frame, pool) = pick.of(&self.pools)?;
        // SAFETY: whatever borrows it goes into a list under `frame`, and `take_pool` removes those
        // before the pool moves or drains.
        Some((*frame, unsafe { &*Rc::as_ptr(pool) }))
    }

    /// Ends the pool's borrows, as the compiler would, for a drain that is about to start.
    fn take_pool(&mut self, pick: Pick) -> Option<(FrameId, AutoreleasePool)> {
        let (frame, pool) = pick.take(&mut self.pools)?;
        self.lent.retain(|&(lender, _)| lender != frame);
        self.rings.retain(|&(lender, _)| lender != frame);
        self.texts.retain(|&(lender, ..)| lender != frame);
        for (_, id, object) in self.made.extract_if(.., |made| made.0 == frame) {
            assert_eq!(any!(object, it => it.id()), id);
            if !matches!(object, Any::Scripted(_)) {
                self.unsettled.push(id);
            }
        }
        Some((frame, Rc::into_inner(pool).unwrap()))
    }

    fn is_settled(&self, id: Id) -> bool {
        !self.unsettled.contains(&id)
    }

    fn view(&self) -> View {
        let shown = |id, count| (id, self.is_settled(id).then_some(count));
        macro_rules! counted {
            ($handles:expr) => {
                $handles.map(|any| any!(any, it => shown(it.id(), it.retain_count()))).collect()
            };
        }
        let weak = self.weak.iter().map(|(id, weak)| {
            let counts = any!(weak, it => (it.strong_count(), it.weak_count()));
            self.is_settled(*id).then_some(counts)
        });
        let texts = self.texts.iter().map(|(.., text)| text.as_str());
        View {
            strong: counted!(self.strong.iter()),
            held: counted!(self.held.iter()),
            lent: counted!(self.lent.iter().map(|(_, lent)| lent)),
            weak: weak.collect(),
            rings: self.rings.iter().map(|(_, first)| first.ids()).collect(),
            texts: texts.map(|text| (text.id(), text.len())).collect(),
            pool_lens: self.pools.iter().map(|(_, pool)| pool.len()).collect(),
        }
    }
}
