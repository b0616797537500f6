//! What the contract says that a program sees.

use std::mem;
use std::ops::Range;

use super::program::{Destructor, Event, FrameId, ID_DIGITS, Id, NESTED, Op, Shape, UNWIND, View};

type Ticket = usize;

#[derive(Clone, Copy, PartialEq)]
enum Entry {
    Added(Id),
    /// An object with no destructor that an `alloc` made.
    MayGoLast(Id),
    Autoreleased(Id),
    /// An autorelease whose handle is still held.
    Held(Ticket),
}

#[derive(Default)]
pub struct Model {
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
    rings: Vec<(FrameId, Range<Id>)>,
    texts: Vec<(FrameId, Id, usize)>,
    unsettled: Vec<Id>,
    weak: Vec<Id>,
    pools: Vec<FrameId>,
    events: Vec<Event>,
}

/// A step's panic, if it has one.
type Panic = Option<Id>;

impl Model {
    pub fn predict(body: &[Op], after_exit: &[Op]) -> Vec<Event> {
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
        let unsettled = self.unsettled.len();
        let panic = self.apply(op);
        self.unsettled.truncate(unsettled);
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
                let frame = *pool.of(&self.pools)?;
                let id = self.alloc(frame, destructor);
                self.lent.push((frame, id));
            }
            Op::AllocMany {
                pool,
                shape,
                len,
                survivors,
            } => {
                let (frame, first) = (*pool.of(&self.pools)?, self.counts.len());
                let destructor = (*shape == Shape::Scripted).then(Destructor::default);
                (0..*len).for_each(|_| _ = self.alloc(frame, &destructor));
                for id in survivors.iter().map(|position| first + position) {
                    self.retain(id);
                    self.lent.push((frame, id));
                }
            }
            Op::AllocRing(pool, len) => {
                let (frame, first) = (*pool.of(&self.pools)?, self.counts.len());
                (0..*len).for_each(|_| _ = self.alloc(frame, &None));
                self.rings.push((frame, first..first + len));
            }
            Op::AllocIter {
                pool,
                len,
                nested,
                then_panics,
                ..
            } => {
                let (frame, id) = (*pool.of(&self.pools)?, self.make(&None));
                for _ in 0..nested.map_or(0, |_| NESTED.min(*len)) {
                    let inner = self.alloc(frame, &None);
                    self.lent.push((frame, inner));
                }
                if *then_panics {
                    return Some(id);
                }
                self.finish(frame, id);
            }
            Op::Begin { pool, .. } => {
                let (frame, id) = (*pool.of(&self.pools)?, self.make(&None));
                self.texts.push((frame, id, ID_DIGITS));
            }
            Op::Grow(pick, more) => {
                let (frame, id, len) = pick.take(&mut self.texts)?;
                self.texts.push((frame, id, len + more));
            }
            Op::Shrink(_) => {}
            Op::Finish(pick) => {
                let (frame, id, _) = pick.take(&mut self.texts)?;
                self.finish(frame, id);
            }
            Op::Abandon(pick) => _ = pick.take(&mut self.texts),
            Op::RetainLent(pick) => self.retain(pick.of(&self.lent)?.1),
            Op::Downgrade(pick) => self.weak.push(*pick.of(&self.strong)?),
            Op::Upgrade(pick) => {
                let id = *pick.of(&self.weak)?;
                self.count(id).filter(|&count| count > 0)?;
                self.retain(id);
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

    fn alloc(&mut self, frame: FrameId, destructor: &Option<Destructor>) -> Id {
        let id = self.make(destructor);
        self.frames[frame].push(match destructor {
            Some(_) => Entry::Added(id),
            None => Entry::MayGoLast(id),
        });
        id
    }

    fn finish(&mut self, frame: FrameId, id: Id) {
        self.frames[frame].push(Entry::MayGoLast(id));
        self.lent.push((frame, id));
    }

    fn open(&mut self) -> FrameId {
        self.stack.push(self.frames.len());
        self.frames.push(Vec::new());
        self.frames.len() - 1
    }

    fn drain(&mut self, frame: FrameId) -> Panic {
        self.lent.retain(|&(lender, _)| lender != frame);
        self.rings.retain(|&(lender, _)| lender != frame);
        self.texts.retain(|&(lender, ..)| lender != frame);
        for entry in &self.frames[frame] {
            if let Entry::MayGoLast(id) = entry {
                self.unsettled.push(*id);
            }
        }
        let mut first = None;
        while let Some(entry) = self.frames[frame].pop() {
            if let Entry::Added(id) | Entry::MayGoLast(id) | Entry::Autoreleased(id) = entry {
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
                let unlent =
                    |entry: &mut Entry| !matches!(entry, Entry::Added(_) | Entry::MayGoLast(_));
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

    fn count(&self, id: Id) -> Option<usize> {
        (!self.unsettled.contains(&id)).then(|| self.counts[id])
    }

    fn view(&self) -> View {
        let counted = |id: Id| (id, self.count(id));
        let weak_counts = |&id: &Id| match self.count(id)? {
            0 => Some((0, 0)),
            strong => Some((strong, self.weak.iter().filter(|&&to| to == id).count())),
        };
        View {
            strong: self.strong.iter().map(|&id| counted(id)).collect(),
            held: self.held.iter().map(|&(id, _)| counted(id)).collect(),
            lent: self.lent.iter().map(|&(_, id)| counted(id)).collect(),
            weak: self.weak.iter().map(weak_counts).collect(),
            rings: self.rings.iter().map(|(_, ids)| ids.clone()).collect(),
            texts: self.texts.iter().map(|&(_, id, len)| (id, len)).collect(),
            pool_lens: self
                .pools
                .iter()
                .map(|&frame| self.frames[frame].len())
                .collect(),
        }
    }
}
