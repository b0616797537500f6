//! `Retained` against `Arc`: one body of code, compiled over each, must observe the same things.

use std::cell::{Cell, RefCell};
use std::fmt::Debug;
use std::panic::{self, AssertUnwindSafe};

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use crate::common::allocator::live_bytes;
use crate::common::{alone, proptest_config, quiet_panic};

#[derive(Debug, PartialEq)]
enum Event {
    Made(u32),
    Dropped(u32),
    Saw(String),
    /// The strong and the weak count through every handle to one type.
    Counts(Vec<(usize, usize)>),
    Panicked(String),
}

thread_local! {
    static EVENTS: RefCell<Vec<Event>> = const { RefCell::new(Vec::new()) };
    static NEXT_ID: Cell<u32> = const { Cell::new(0) };
}

fn record(event: Event) {
    EVENTS.with_borrow_mut(|events| events.push(event));
}

fn saw(result: impl Debug) {
    record(Event::Saw(format!("{result:?}")));
}

fn new_id() -> u32 {
    let id = NEXT_ID.replace(NEXT_ID.get() + 1);
    record(Event::Made(id));
    id
}

/// Runs `work`, and records the panic that ends it, if one does.
fn attempt(work: impl FnOnce()) {
    if let Err(payload) = panic::catch_unwind(AssertUnwindSafe(work)) {
        match payload.downcast::<String>() {
            Ok(message) => record(Event::Panicked(*message)),
            Err(other) => panic::resume_unwind(other),
        }
    }
}

/// A second panic during unwinding would abort, with either pointer.
fn panic_unless_unwinding(message: String) {
    if !std::thread::panicking() {
        quiet_panic(message);
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    None,
    Clone,
    Drop,
}

/// What an iterator's `size_hint` says.
#[derive(Clone, Copy, Debug)]
enum Hint {
    True,
    Unknown,
    /// Exactly this many, whatever the truth.
    Exactly(usize),
}

/// An iterator over `inner` that may lie about its length, and may panic where it would end.
struct Unreliable<I> {
    inner: I,
    hint: Hint,
    panics_at_end: bool,
}

impl<I: Iterator> Iterator for Unreliable<I> {
    type Item = I::Item;

    fn next(&mut self) -> Option<I::Item> {
        let item = self.inner.next();
        if item.is_none() && self.panics_at_end {
            quiet_panic("next");
        }
        item
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        match self.hint {
            Hint::True => self.inner.size_hint(),
            Hint::Unknown => (0, None),
            Hint::Exactly(len) => (len, Some(len)),
        }
    }
}

/// The pointee whose handles an operation works on.
#[derive(Clone, Copy, Debug)]
enum Pointee {
    Item,
    Slice,
    Text,
    Dyn,
}

/// What can be done with handles to any type.
#[derive(Clone, Copy, Debug)]
enum Handling {
    Clone,
    Drop,
    Downgrade,
    Upgrade,
    CloneWeak,
    DropWeak,
    GetMut,
    Compare,
    ThroughRaw,
    WeakThroughRaw,
    IncrementRaw,
    DecrementRaw,
}

/// The ways to make a sized object.
#[derive(Clone, Copy, Debug)]
enum ItemFrom {
    Value,
    Box,
    Uninit,
    Cyclic,
    CyclicPanicking,
    /// The value contains a strong handle to an earlier object.
    Parent,
}

#[derive(Clone, Copy, Debug)]
enum SliceFrom {
    Vec,
    Box,
    Borrowed,
    Uninit,
    Iterator { hint: Hint, panics_at_end: bool },
}

#[derive(Clone, Debug)]
enum Action {
    Handle(Pointee, Handling),
    NewItem(ItemFrom, Fault),
    NewSlice(SliceFrom, Vec<Fault>),
    NewText(usize),
    NewDynFromBox(Fault),
    NewDanglingWeak,
    MakeMut(Pointee),
    TryUnwrap,
    IntoInner,
    UnwrapOrClone,
    Unsize,
    UnsizeWeak,
    Downcast,
    ThroughArray,
    ThroughBytes,
}

/// An action, and which handles it picks. Picks wrap around.
type Op = (Action, usize, usize);

fn fault() -> impl Strategy<Value = Fault> {
    prop_oneof![4 => Just(Fault::None), 1 => Just(Fault::Clone), 1 => Just(Fault::Drop)]
}

fn program() -> impl Strategy<Value = Vec<Op>> {
    use Handling::*;
    let pointee = select(&[Pointee::Item, Pointee::Slice, Pointee::Text, Pointee::Dyn]);
    let handling = select(&[
        Clone,
        Drop,
        Drop,
        Downgrade,
        Downgrade,
        Upgrade,
        CloneWeak,
        DropWeak,
        GetMut,
        Compare,
        ThroughRaw,
        WeakThroughRaw,
        IncrementRaw,
        DecrementRaw,
    ]);
    let item_from = select(&[
        ItemFrom::Value,
        ItemFrom::Box,
        ItemFrom::Uninit,
        ItemFrom::Cyclic,
        ItemFrom::CyclicPanicking,
        ItemFrom::Parent,
    ]);
    let hint = prop_oneof![
        1 => Just(Hint::True),
        1 => Just(Hint::Unknown),
        3 => (0..7_usize).prop_map(Hint::Exactly),
    ];
    let slice_from = prop_oneof![
        select(&[
            SliceFrom::Vec,
            SliceFrom::Box,
            SliceFrom::Borrowed,
            SliceFrom::Uninit
        ]),
        (hint, prop::bool::weighted(0.2)).prop_map(|(hint, panics_at_end)| SliceFrom::Iterator {
            hint,
            panics_at_end
        }),
    ];
    let action = prop_oneof![
        20 => (pointee, handling).prop_map(|(pointee, how)| Action::Handle(pointee, how)),
        4 => (item_from, fault()).prop_map(|(from, fault)| Action::NewItem(from, fault)),
        2 => (slice_from, vec(fault(), 0..5)).prop_map(|(from, all)| Action::NewSlice(from, all)),
        1 => (0..40_usize).prop_map(Action::NewText),
        1 => fault().prop_map(Action::NewDynFromBox),
        4 => select(&[Pointee::Item, Pointee::Slice, Pointee::Text]).prop_map(Action::MakeMut),
        6 => select(vec![
            Action::NewDanglingWeak, Action::TryUnwrap, Action::IntoInner, Action::UnwrapOrClone,
            Action::Unsize, Action::UnsizeWeak, Action::Downcast, Action::ThroughArray,
            Action::ThroughBytes,
        ]),
    ];
    vec((action, 0..8_usize, 0..8_usize), 0..120)
}

fn pick<T>(handles: &mut [T], index: usize) -> Option<&mut T> {
    handles.get_mut(index.checked_rem(handles.len())?)
}

fn take<T>(handles: &mut Vec<T>, index: usize) -> Option<T> {
    Some(handles.remove(index.checked_rem(handles.len())?))
}

/// A value that can be changed in a way that its `Debug` shows.
trait Edit: Debug {
    fn edit(&mut self);
}

impl<T: Edit> Edit for [T] {
    fn edit(&mut self) {
        self.iter_mut().for_each(T::edit);
    }
}

impl Edit for str {
    fn edit(&mut self) {
        self.make_ascii_uppercase();
    }
}

/// The code under comparison. It uses whichever `Arc`, `Weak` and `unsize!` are in scope.
macro_rules! machine {
    () => {
        use std::any::Any;

        use super::*;

        /// A value that records its making, its drop, and what its destructor can see.
        #[derive(Debug)]
        struct Item {
            id: u32,
            edits: u32,
            fault: Fault,
            me: Weak<Item>,
            child: Option<Arc<Item>>,
        }

        impl Item {
            fn new(fault: Fault) -> Self {
                Self {
                    id: new_id(),
                    edits: 0,
                    fault,
                    me: Weak::new(),
                    child: None,
                }
            }
        }

        impl Clone for Item {
            fn clone(&self) -> Self {
                if self.fault == Fault::Clone {
                    quiet_panic(format!("clone of {}", self.id));
                }
                let (me, child) = (self.me.clone(), self.child.clone());
                Self {
                    id: new_id(),
                    me,
                    child,
                    ..*self
                }
            }
        }

        impl Drop for Item {
            fn drop(&mut self) {
                record(Event::Dropped(self.id));
                saw((
                    self.me.strong_count(),
                    self.me.weak_count(),
                    self.me.upgrade().is_some(),
                ));
                if self.fault == Fault::Drop {
                    panic_unless_unwinding(format!("drop of {}", self.id));
                }
            }
        }

        impl Edit for Item {
            fn edit(&mut self) {
                self.edits += 1;
            }
        }

        trait Shape: Edit + Any + Send + Sync {}
        impl Shape for Item {}

        struct Handles<T: ?Sized> {
            strong: Vec<Arc<T>>,
            weak: Vec<Weak<T>>,
        }

        impl<T: ?Sized> Default for Handles<T> {
            fn default() -> Self {
                Self {
                    strong: Vec::new(),
                    weak: Vec::new(),
                }
            }
        }

        impl<T: ?Sized + Edit> Handles<T> {
            fn handle(&mut self, how: Handling, first: usize, second: usize) -> Option<()> {
                let Self { strong, weak } = self;
                match how {
                    Handling::Clone => {
                        let copy = pick(strong, first)?.clone();
                        strong.push(copy);
                    }
                    Handling::Drop => drop(take(strong, first)?),
                    Handling::Downgrade => weak.push(Arc::downgrade(pick(strong, first)?)),
                    Handling::Upgrade => {
                        let upgraded = pick(weak, first)?.upgrade();
                        saw(&upgraded);
                        strong.extend(upgraded);
                    }
                    Handling::CloneWeak => {
                        let copy = pick(weak, first)?.clone();
                        weak.push(copy);
                    }
                    Handling::DropWeak => drop(take(weak, first)?),
                    Handling::GetMut => saw(Arc::get_mut(pick(strong, first)?).map(T::edit)),
                    Handling::Compare => {
                        let one = pick(strong, first)?.clone();
                        saw(Arc::ptr_eq(&one, pick(strong, second)?));
                        let other = pick(weak, second)?.clone();
                        saw(other.ptr_eq(pick(weak, first)?));
                        saw(std::ptr::addr_eq(Arc::as_ptr(&one), other.as_ptr()));
                    }
                    Handling::ThroughRaw => {
                        let pointer = Arc::into_raw(take(strong, first)?);
                        // SAFETY: the pointer has the count that the handle had, and gives it back.
                        unsafe {
                            saw(&*pointer);
                            strong.push(Arc::from_raw(pointer));
                        }
                    }
                    Handling::WeakThroughRaw => {
                        let pointer = take(weak, first)?.into_raw();
                        // SAFETY: it came from `into_raw`, and is taken back once.
                        weak.push(unsafe { Weak::from_raw(pointer) });
                    }
                    Handling::IncrementRaw => {
                        let pointer = Arc::into_raw(take(strong, first)?);
                        // SAFETY: the pointer has one count and gains one, for two handles.
                        unsafe {
                            Arc::increment_strong_count(pointer);
                            strong.extend([Arc::from_raw(pointer), Arc::from_raw(pointer)]);
                        }
                    }
                    Handling::DecrementRaw => {
                        let pointer = Arc::into_raw(take(strong, first)?);
                        // SAFETY: the pointer gives up the count that the handle had.
                        unsafe { Arc::decrement_strong_count(pointer) };
                    }
                }
                Some(())
            }

            fn record_counts(&self) {
                let strong = self
                    .strong
                    .iter()
                    .map(|it| (Arc::strong_count(it), Arc::weak_count(it)));
                let weak = self
                    .weak
                    .iter()
                    .map(|it| (it.strong_count(), it.weak_count()));
                record(Event::Counts(strong.chain(weak).collect()));
            }

            fn finish(mut self) {
                while let Some(handle) = self.strong.pop() {
                    saw(&handle);
                    attempt(|| drop(handle));
                    self.record_counts();
                }
            }
        }

        #[derive(Default)]
        struct Machine {
            items: Handles<Item>,
            slices: Handles<[Item]>,
            texts: Handles<str>,
            shapes: Handles<dyn Shape>,
        }

        impl Machine {
            fn new_item(&mut self, from: ItemFrom, fault: Fault, child: usize) -> Arc<Item> {
                let mut item = Item::new(fault);
                match from {
                    ItemFrom::Value => Arc::new(item),
                    ItemFrom::Box => Arc::from(Box::new(item)),
                    ItemFrom::Uninit => {
                        let mut room = Arc::<Item>::new_uninit();
                        Arc::get_mut(&mut room).unwrap().write(item);
                        // SAFETY: it has just been written.
                        unsafe { room.assume_init() }
                    }
                    ItemFrom::Cyclic | ItemFrom::CyclicPanicking => Arc::new_cyclic(|me| {
                        self.items.weak.push(me.clone());
                        saw((me.strong_count(), me.weak_count(), me.upgrade()));
                        item.me = me.clone();
                        if matches!(from, ItemFrom::CyclicPanicking) {
                            quiet_panic("new_cyclic");
                        }
                        item
                    }),
                    ItemFrom::Parent => {
                        item.child = pick(&mut self.items.strong, child).cloned();
                        Arc::new(item)
                    }
                }
            }

            fn new_slice(&mut self, from: SliceFrom, faults: &[Fault]) {
                let items = faults.iter().copied().map(Item::new);
                let made = &mut self.slices.strong;
                match from {
                    SliceFrom::Vec => made.push(Arc::from(Vec::from_iter(items))),
                    SliceFrom::Box => made.push(Arc::from(Box::<[Item]>::from_iter(items))),
                    SliceFrom::Borrowed => made.push(Arc::from(&Vec::from_iter(items)[..])),
                    SliceFrom::Uninit => {
                        let mut room = Arc::<[Item]>::new_uninit_slice(items.len());
                        for (place, item) in Arc::get_mut(&mut room).unwrap().iter_mut().zip(items)
                        {
                            place.write(item);
                        }
                        // SAFETY: every element has just been written.
                        made.push(unsafe { room.assume_init() });
                    }
                    SliceFrom::Iterator {
                        hint,
                        panics_at_end,
                    } => {
                        made.push(
                            Unreliable {
                                inner: items,
                                hint,
                                panics_at_end,
                            }
                            .collect(),
                        );
                    }
                }
            }

            /// Returns `None` if there is no handle of the kind that the action needs.
            fn step(&mut self, &(ref action, first, second): &Op) -> Option<()> {
                let Self {
                    items,
                    slices,
                    texts,
                    shapes,
                } = self;
                match *action {
                    Action::Handle(Pointee::Item, how) => items.handle(how, first, second)?,
                    Action::Handle(Pointee::Slice, how) => slices.handle(how, first, second)?,
                    Action::Handle(Pointee::Text, how) => texts.handle(how, first, second)?,
                    Action::Handle(Pointee::Dyn, how) => shapes.handle(how, first, second)?,
                    Action::NewItem(from, fault) => {
                        let item = self.new_item(from, fault, first);
                        self.items.strong.push(item);
                    }
                    Action::NewSlice(from, ref faults) => self.new_slice(from, faults),
                    Action::NewText(len) => {
                        let text: String = ('a'..='z').cycle().take(len).collect();
                        texts.strong.push(Arc::from(text));
                    }
                    Action::NewDynFromBox(fault) => {
                        let boxed: Box<dyn Shape> = Box::new(Item::new(fault));
                        shapes.strong.push(Arc::from(boxed));
                    }
                    Action::NewDanglingWeak => items.weak.push(Weak::new()),
                    Action::MakeMut(Pointee::Slice) => {
                        Arc::make_mut(pick(&mut slices.strong, first)?).edit()
                    }
                    Action::MakeMut(Pointee::Text) => {
                        Arc::make_mut(pick(&mut texts.strong, first)?).edit()
                    }
                    Action::MakeMut(_) => Arc::make_mut(pick(&mut items.strong, first)?).edit(),
                    Action::TryUnwrap => match Arc::try_unwrap(take(&mut items.strong, first)?) {
                        Ok(item) => saw(item),
                        Err(shared) => items.strong.push(shared),
                    },
                    Action::IntoInner => saw(Arc::into_inner(take(&mut items.strong, first)?)),
                    Action::UnwrapOrClone => {
                        saw(Arc::unwrap_or_clone(take(&mut items.strong, first)?))
                    }
                    Action::Unsize => {
                        let item = pick(&mut items.strong, first)?.clone();
                        shapes.strong.push(unsize!(item => dyn Shape));
                    }
                    Action::UnsizeWeak => {
                        let item = take(&mut items.weak, first)?;
                        shapes.weak.push(unsize!(item => dyn Shape));
                    }
                    Action::Downcast => {
                        let shape = take(&mut shapes.strong, first)?;
                        let any = unsize!(shape => dyn Any + Send + Sync);
                        let any = any.downcast::<u8>().unwrap_err();
                        items.strong.push(any.downcast().unwrap());
                    }
                    Action::ThroughArray => {
                        let array = Arc::<[Item; 2]>::try_from(take(&mut slices.strong, first)?);
                        saw(&array);
                        slices.strong.push(match array {
                            Ok(array) => unsize!(array => [Item]),
                            Err(slice) => slice,
                        });
                    }
                    Action::ThroughBytes => {
                        let bytes = Arc::<[u8]>::from(take(&mut texts.strong, first)?);
                        saw((&bytes, Arc::strong_count(&bytes), Arc::weak_count(&bytes)));
                    }
                }
                Some(())
            }
        }

        /// Everything that the program observes, up to the drop of its last handle.
        pub(super) fn run(program: &[Op]) -> Vec<Event> {
            NEXT_ID.set(0);
            let mut machine = Machine::default();
            for op in program {
                attempt(|| saw(machine.step(op)));
                machine.items.record_counts();
                machine.slices.record_counts();
                machine.texts.record_counts();
                machine.shapes.record_counts();
            }
            machine.items.finish();
            machine.slices.finish();
            machine.texts.finish();
            machine.shapes.finish();
            EVENTS.take()
        }

        /// What `collect` does with an iterator that owns four items, and whose closure panics
        /// at the item `panic_at`.
        pub(super) fn collect_owned(panic_at: u32) -> Vec<Event> {
            NEXT_ID.set(0);
            let items = [Fault::None; 4].map(Item::new).into_iter();
            let items = items.inspect(|item| {
                if item.id == panic_at {
                    quiet_panic("next");
                }
            });
            attempt(|| saw(items.collect::<Arc<[Item]>>()));
            EVENTS.take()
        }

        /// What `collect` does with an iterator that leaves out an item whose drop panics.
        pub(super) fn collect_with_panicking_leftover() -> Vec<Event> {
            NEXT_ID.set(0);
            let items = [Fault::None, Fault::None, Fault::Drop].map(Item::new);
            attempt(|| saw(items.into_iter().take(2).collect::<Arc<[Item]>>()));
            EVENTS.take()
        }
    };
}

mod on_arc {
    use std::sync::{Arc, Weak};

    /// The compiler coerces std's pointers by itself.
    macro_rules! unsize {
        ($handle:expr => dyn Any + Send + Sync) => {{
            let any: Arc<dyn Any + Send + Sync> = $handle;
            any
        }};
        ($handle:expr => $target:ty) => {
            $handle
        };
    }

    machine!();
}

mod on_retained {
    use autorelease::{Retained as Arc, Weak, unsize};

    machine!();
}

/// Names the first difference, which is easier to read than two whole logs.
#[track_caller]
fn assert_same(ours: &[Event], arcs: &[Event]) {
    for (index, (ours, arcs)) in ours.iter().zip(arcs).enumerate() {
        assert_eq!(ours, arcs, "event {index}, with Retained on the left");
    }
    assert_eq!(ours.len(), arcs.len());
}

#[track_caller]
fn assert_each_value_drops_once(events: &[Event]) {
    let (mut made, mut dropped) = (Vec::new(), Vec::new());
    for event in events {
        match *event {
            Event::Made(id) => made.push(id),
            Event::Dropped(id) => dropped.push(id),
            _ => {}
        }
    }
    dropped.sort_unstable();
    assert_eq!(dropped, made, "the values dropped, and those made");
}

proptest! {
    #![proptest_config(proptest_config(600))]

    #[test]
    fn random_programs_see_arcs_results_counts_and_drop_order(program in program()) {
        let ours = on_retained::run(&program);
        assert_same(&ours, &on_arc::run(&program));
        assert_each_value_drops_once(&ours);
    }
}

/// With `slab`, a lost block shows only once it costs a new segment. Without it, every byte does.
#[test]
fn random_programs_give_back_all_their_memory() {
    alone(|| {
        let mut runner = TestRunner::new(proptest_config(1));
        let strategy = program();
        let programs: Vec<_> = (0..100)
            .map(|_| strategy.new_tree(&mut runner).unwrap().current())
            .collect();
        let run_all = || {
            for program in &programs {
                on_retained::run(program);
            }
            live_bytes()
        };
        let warmed_up = run_all();
        assert_eq!(run_all(), warmed_up);
    });
}

#[test]
fn a_collect_that_panics_drops_in_arcs_order() {
    for panic_at in 0..=4 {
        let ours = on_retained::collect_owned(panic_at);
        assert_each_value_drops_once(&ours);
        assert_same(&ours, &on_arc::collect_owned(panic_at));
    }
}

#[test]
fn a_collect_leaks_nothing_when_the_iterators_own_drop_panics() {
    let ours = on_retained::collect_with_panicking_leftover();
    assert_each_value_drops_once(&ours);
    assert_same(&ours, &on_arc::collect_with_panicking_leftover());
}
