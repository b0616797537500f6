//! What `Slot` and `OptionSlot` promise, one step at a time. Races are in `stress.rs`.

use std::any::Any;
use std::cell::Cell;
use std::fmt::Display;
use std::ptr;
use std::rc::Rc;
use std::sync::{Arc, Barrier, mpsc};
use std::thread;

use autorelease::{
    AutoreleasePool, DetachedPool, Mismatch, Object, OptionSlot, Pooled, Retained, Slot, unsize,
};

use crate::common::exit::{TURNS, at_exit, take_turn};
use crate::common::{
    Drops, Probe, alone, on_drop, on_leaky_thread, on_small_stack, on_thread, panic_message,
    quiet_panic, scaled,
};

/// Several times what a thread can read without counting.
const MANY: u32 = 6_000;

/// A shape of value. A slot holds a wide handle differently from a thin one.
trait Kind: Identified + 'static {
    fn make(drops: &Drops, id: u32) -> Retained<Self>;

    fn slot(drops: &Drops, id: u32) -> Slot<Self> {
        Slot::new(Self::make(drops, id))
    }

    fn slots(drops: &Drops, count: u32) -> Vec<Slot<Self>> {
        (0..count).map(|id| Self::slot(drops, id)).collect()
    }
}

trait Identified: Send + Sync {
    fn id(&self) -> u32;
}

impl Identified for Probe {
    fn id(&self) -> u32 {
        self.id
    }
}

impl Identified for [Probe] {
    fn id(&self) -> u32 {
        self[0].id
    }
}

impl Kind for Probe {
    fn make(drops: &Drops, id: u32) -> Retained<Self> {
        Retained::new(drops.probe(id))
    }
}

impl Kind for dyn Identified {
    fn make(drops: &Drops, id: u32) -> Retained<Self> {
        unsize!(Probe::make(drops, id) => dyn Identified)
    }
}

impl Kind for [Probe] {
    fn make(drops: &Drops, id: u32) -> Retained<Self> {
        Retained::from(vec![drops.probe(id)])
    }
}

/// Makes a test of each generic function for each [`Kind`].
macro_rules! for_every_kind {
    (@$module:ident, $kind:ty, $($test:ident)*) => {
        mod $module {
            $(#[test] fn $test() { super::$test::<$kind>() })*
        }
    };
    ($($test:ident),* $(,)?) => {
        for_every_kind!(@sized, super::Probe, $($test)*);
        for_every_kind!(@trait_object, dyn super::Identified, $($test)*);
        for_every_kind!(@slice, [super::Probe], $($test)*);
    };
}

for_every_kind! {
    a_slot_holds_one_count_until_it_is_dropped,
    get_load_and_with_all_see_the_stored_object,
    set_releases_an_unread_value_at_once,
    swap_and_into_inner_hand_over_the_slots_count,
    compare_and_swap_goes_by_identity_and_returns_both_on_a_mismatch,
    update_runs_again_if_a_write_comes_between,
    try_update_may_decline_even_on_its_second_run,
    an_option_slots_try_update_tells_declining_from_emptying,
    a_panic_in_update_or_with_leaves_the_slot_whole,
    with_keeps_its_value_through_a_write_and_no_longer,
    with_nests_deeper_than_there_is_room_to_protect,
    an_empty_slot_reads_as_none_and_adds_no_entry,
    an_option_slot_fills_and_empties,
    an_option_slot_compares_and_updates_emptiness_too,
    a_read_becomes_a_retain_however_the_object_leaves,
    a_read_into_a_detached_pool_lasts_however_the_object_leaves,
    get_mut_fails_while_a_reader_has_the_value,
    a_retained_read_outlives_the_pool_and_the_slot,
    clear_ends_the_reads_and_the_pool_reads_afresh,
    unwinding_ends_the_reads,
    a_writer_does_not_wait_for_a_stalled_reader_which_keeps_only_what_it_read,
    a_replaced_value_dies_at_the_drain_of_the_last_thread_that_read_it,
    reading_again_adds_no_entry,
    an_object_put_back_in_its_slot_is_released_once,
    thousands_of_distinct_reads_all_last_and_none_is_added_twice,
    a_pool_inside_one_that_has_read_thousands_keeps_its_own_reads,
    one_pool_keeps_every_version_that_it_read,
    pools_that_read_one_object_close_in_any_order,
    a_read_into_an_outer_pool_outlasts_the_inner_one,
    an_object_in_two_slots_lasts_whichever_it_leaves_first,
    a_read_lasts_when_its_slot_moves,
    a_guard_in_a_thread_local_keeps_its_reads_until_it_drops,
    slots_work_in_thread_local_destructors,
    a_leaked_pools_read_outlives_its_thread,
}

fn sorted(mut ids: Vec<u32>) -> Vec<u32> {
    ids.sort_unstable();
    ids
}

// The methods.

fn a_slot_holds_one_count_until_it_is_dropped<T: Kind + ?Sized>() {
    let object = T::make(&Drops::new(), 1);
    let slots = (
        Slot::new(object.retain()),
        Slot::from(object.retain()),
        OptionSlot::new(Some(object.retain())),
        OptionSlot::<T>::from(object.retain()),
        OptionSlot::<T>::from(Some(object.retain())),
    );
    assert_eq!(object.retain_count(), 6);
    drop(slots);
    assert_eq!(object.retain_count(), 1);
}

fn get_load_and_with_all_see_the_stored_object<T: Kind + ?Sized>() {
    let object = T::make(&Drops::new(), 1);
    let is_it = |value: &T| ptr::addr_eq(value, &*object) && value.id() == 1;
    let slot = Slot::new(object.retain());
    let optional = OptionSlot::new(Some(object.retain()));

    let loaded = [slot.load(), optional.load().unwrap()];
    assert!(loaded.iter().all(|value| is_it(value)));
    assert_eq!(object.retain_count(), 5);
    drop(loaded);

    assert!(slot.with(is_it) && optional.with(|value| is_it(value.unwrap())));
    let pools = (AutoreleasePool::new(), DetachedPool::new());
    assert!(is_it(&slot.get(&pools.0)) && is_it(&optional.get(&pools.0).unwrap()));
    assert!(is_it(&slot.get(&pools.1)) && is_it(&optional.get(&pools.1).unwrap()));
    drop(pools);
    assert_eq!(object.retain_count(), 3);
}

fn set_releases_an_unread_value_at_once<T: Kind + ?Sized>() {
    let drops = Drops::new();
    let slot = T::slot(&drops, 1);
    AutoreleasePool::scope(|finished| assert_eq!(slot.get(finished).id(), 1));
    let _open = AutoreleasePool::new();
    slot.set(T::make(&drops, 2));
    assert_eq!((drops.ids(), slot.load().id()), (vec![1], 2));
}

fn swap_and_into_inner_hand_over_the_slots_count<T: Kind + ?Sized>() {
    let drops = Drops::new();
    let slot = T::slot(&drops, 1);
    let first = slot.swap(T::make(&drops, 2));
    let second = slot.into_inner();
    assert_eq!((first.id(), first.retain_count()), (1, 1));
    assert_eq!((second.id(), second.retain_count()), (2, 1));
    assert!(drops.ids().is_empty());
}

fn compare_and_swap_goes_by_identity_and_returns_both_on_a_mismatch<T: Kind + ?Sized>() {
    let drops = Drops::new();
    let slot = T::slot(&drops, 1);
    let lookalike = T::make(&drops, 1);
    let Err(Mismatch { current, new }) = slot.compare_and_swap(&lookalike, T::make(&drops, 2))
    else {
        panic!("an equal value is not the same object");
    };
    assert!(Retained::ptr_eq(&current, &slot.load()));
    assert_eq!((new.id(), new.retain_count()), (2, 1));

    let old = slot.compare_and_swap(&current, new).unwrap();
    assert!(Retained::ptr_eq(&old, &current));
    assert_eq!((old.retain_count(), slot.load().id()), (2, 2));
    assert!(drops.ids().is_empty());
}

fn update_runs_again_if_a_write_comes_between<T: Kind + ?Sized>() {
    let drops = Drops::new();
    let slot = T::slot(&drops, 1);
    let mut seen = Vec::new();
    let replaced = slot.update(|value| {
        if seen.is_empty() {
            slot.set(T::make(&drops, 10));
        }
        seen.push(value.id());
        T::make(&drops, value.id() + 1)
    });
    assert_eq!(seen, [1, 10]);
    assert_eq!((replaced.id(), replaced.retain_count()), (10, 1));
    assert_eq!((slot.load().id(), sorted(drops.ids())), (11, vec![1, 2]));
}

fn try_update_may_decline_even_on_its_second_run<T: Kind + ?Sized>() {
    let drops = Drops::new();
    let slot = T::slot(&drops, 1);
    let next_below_ten = |value: &T| (value.id() < 10).then(|| T::make(&drops, value.id() + 1));
    assert_eq!(slot.try_update(next_below_ten).ok().unwrap().id(), 1);

    let outcome = slot.try_update(|value| {
        if value.id() == 2 {
            slot.set(T::make(&drops, 10));
        }
        next_below_ten(value)
    });
    let shown = outcome.err().unwrap();
    assert!(Retained::ptr_eq(&shown, &slot.load()));
    assert_eq!((shown.id(), sorted(drops.ids())), (10, vec![1, 2, 3]));
}

fn an_option_slots_try_update_tells_declining_from_emptying<T: Kind + ?Sized>() {
    let drops = Drops::new();
    let slot = OptionSlot::<T>::empty();
    let id = |object: Option<Retained<T>>| object.map(|object| object.id());
    let try_store = |mut new: Option<_>| slot.try_update(|_| new.take()).map(id).map_err(id);
    assert_eq!(try_store(None), Err(None));
    assert_eq!(try_store(Some(Some(T::make(&drops, 1)))), Ok(None));
    assert_eq!((try_store(None), drops.ids()), (Err(Some(1)), vec![]));
    assert_eq!((try_store(Some(None)), drops.ids()), (Ok(Some(1)), vec![1]));
    assert!(slot.load().is_none());
}

fn a_panic_in_update_or_with_leaves_the_slot_whole<T: Kind + ?Sized>() {
    let slot = T::slot(&Drops::new(), 1);
    panic_message(|| slot.with(|_| quiet_panic("in with")));
    panic_message(|| drop(slot.update(|_| -> Retained<T> { quiet_panic("in update") })));
    let object = slot.into_inner();
    assert_eq!((object.id(), object.retain_count()), (1, 1));
}

fn with_keeps_its_value_through_a_write_and_no_longer<T: Kind + ?Sized>() {
    let drops = Drops::new();
    let slot = T::slot(&drops, 0);
    // A thread's first read takes another path than its later ones.
    for id in 0..3 {
        slot.with(|value| {
            slot.set(T::make(&drops, id + 1));
            assert_eq!((value.id(), slot.with(T::id)), (id, id + 1));
            assert!(!drops.ids().contains(&id));
        });
        assert!(drops.ids().contains(&id));
    }
}

fn with_nests_deeper_than_there_is_room_to_protect<T: Kind + ?Sized>() {
    fn nest<T: Kind + ?Sized>(slot: &OptionSlot<T>, drops: &Drops, depth: u32) {
        let Some(depth) = depth.checked_sub(1) else {
            return slot.set(None);
        };
        slot.with(|value| {
            nest(slot, drops, depth);
            assert_eq!((value.unwrap().id(), drops.ids()), (1, vec![]));
        });
    }
    let drops = Drops::new();
    nest(&OptionSlot::new(Some(T::make(&drops, 1))), &drops, 10);
    assert_eq!(drops.ids(), [1]);
}

fn an_empty_slot_reads_as_none_and_adds_no_entry<T: Kind + ?Sized>() {
    let (pool, detached) = (AutoreleasePool::new(), DetachedPool::new());
    for slot in [
        OptionSlot::<T>::empty(),
        OptionSlot::new(None),
        OptionSlot::default(),
        OptionSlot::from(None),
    ] {
        assert!(slot.get(&pool).is_none() && slot.get(&detached).is_none());
        assert!(slot.load().is_none() && slot.with(|value| value.is_none()));
        assert!(slot.take().is_none() && slot.into_inner().is_none());
    }
    assert!(pool.is_empty() && detached.is_empty());
}

fn an_option_slot_fills_and_empties<T: Kind + ?Sized>() {
    let drops = Drops::new();
    let id = |object: Option<Retained<T>>| object.map(|object| object.id());
    let slot = OptionSlot::empty();
    assert_eq!(id(slot.swap(Some(T::make(&drops, 1)))), None);
    assert_eq!(id(slot.swap(Some(T::make(&drops, 2)))), Some(1));
    assert_eq!([id(slot.take()), id(slot.take())], [Some(2), None]);
    slot.set(Some(T::make(&drops, 3)));
    slot.set(None);
    assert_eq!(drops.ids(), [1, 2, 3]);
    slot.set(Some(T::make(&drops, 4)));
    assert_eq!(id(slot.into_inner()), Some(4));
    assert_eq!(drops.ids(), [1, 2, 3, 4]);
}

fn an_option_slot_compares_and_updates_emptiness_too<T: Kind + ?Sized>() {
    let drops = Drops::new();
    let object = T::make(&drops, 1);
    let slot = OptionSlot::<T>::empty();

    let mismatch = slot.compare_and_swap(Some(&object), None).err().unwrap();
    assert!(mismatch.current.is_none() && mismatch.new.is_none());
    assert!(slot.compare_and_swap(None, None).unwrap().is_none());
    let filled = slot.compare_and_swap(None, Some(object.retain()));
    assert!(filled.unwrap().is_none());
    let mismatch = slot.compare_and_swap(None, None).err().unwrap();
    assert_eq!(mismatch.current.unwrap().id(), 1);
    let emptied = slot.compare_and_swap(Some(&object), None);
    assert_eq!(emptied.unwrap().unwrap().id(), 1);
    assert_eq!(object.retain_count(), 1);

    let toggle = |value: Option<&T>| value.is_none().then(|| T::make(&drops, 2));
    assert!(slot.update(toggle).is_none());
    assert_eq!(slot.update(toggle).unwrap().id(), 2);
    assert!(slot.load().is_none());
}

#[test]
fn an_empty_slot_can_be_a_static() {
    static NAME: OptionSlot<str> = OptionSlot::empty();
    on_thread(|| NAME.set(Some("set elsewhere".into())));
    assert_eq!(NAME.take().as_deref(), Some("set elsewhere"));
}

#[test]
fn a_str_slot_keeps_each_values_length() {
    let pool = AutoreleasePool::new();
    let slot = Slot::<str>::default();
    let empty = slot.get(&pool);
    slot.set("short".into());
    let short = slot.get(&pool);
    slot.update(|text| format!("{text}er than this"));
    assert_eq!(
        [&*empty, &*short, &*slot.get(&pool)],
        ["", "short", "shorter than this"]
    );
}

#[test]
fn a_trait_object_slot_takes_one_type_after_another() {
    #[repr(align(256))]
    struct Aligned;
    impl Display for Aligned {
        fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            write!(f, "{}", ptr::from_ref(self).addr() % 256)
        }
    }
    let pool = AutoreleasePool::new();
    let slot = Slot::new(unsize!(Retained::new(7_u8) => dyn Display));
    let number = slot.get(&pool);
    slot.set(unsize!(Retained::new(Aligned) => dyn Display));
    let aligned = slot.get(&pool);
    slot.set(unsize!(Retained::new(String::from("text")) => dyn Display));
    assert_eq!(format!("{number} {aligned} {}", slot.load()), "7 0 text");
}

#[test]
fn objects_of_no_size_are_told_apart() {
    let slot = Slot::new(Retained::new(()));
    let other = Retained::new(());
    assert!(slot.compare_and_swap(&other, other.retain()).is_err());
    assert!(slot.compare_and_swap(&slot.load(), other).is_ok());
}

#[test]
fn a_slot_may_hold_values_that_borrow_or_stay_on_one_thread() {
    let words = String::from("borrowed words");
    let borrowing = Slot::new(Retained::new(&words[..8]));
    borrowing.set(Retained::new(&words[9..]));
    assert_eq!(borrowing.with(|word| *word), "words");

    let local = Slot::new(Retained::new(Cell::new(1)));
    AutoreleasePool::scope(|pool| local.get(pool).set(2));
    assert_eq!(local.load().get(), 2);
}

#[test]
fn slots_and_mismatches_format_plainly() {
    let slot = Slot::<u8>::default();
    let full = OptionSlot::<str>::new(Some("a".into()));
    assert_eq!(
        format!("{slot:?} {full:?} {:?}", OptionSlot::<u8>::empty()),
        r#"Slot(0) OptionSlot(Some("a")) OptionSlot(None)"#
    );
    let error: Box<dyn std::error::Error> = slot.compare_and_swap(&0, 1.into()).unwrap_err().into();
    assert_eq!(
        error.to_string(),
        "the slot no longer holds the expected object"
    );
}

#[test]
fn a_slot_is_two_words_whatever_it_holds() {
    let sizes = [
        size_of::<Slot<[u64; 9]>>(),
        size_of::<Slot<str>>(),
        size_of::<OptionSlot<dyn Any>>(),
    ];
    assert_eq!(sizes, [2 * size_of::<usize>(); 3]);
}

#[test]
#[cfg(feature = "serde")]
fn slots_are_serialized_as_what_they_hold() {
    #[derive(serde::Serialize, serde::Deserialize)]
    struct Settings {
        limit: Slot<u32>,
        name: Slot<str>,
        ports: OptionSlot<[u16]>,
        proxy: OptionSlot<String>,
    }
    let text = r#"{"limit":3,"name":"a","ports":[80,443],"proxy":null}"#;
    let settings: Settings = serde_json::from_str(text).unwrap();
    assert_eq!(serde_json::to_string(&settings).unwrap(), text);
    assert_eq!(settings.name.into_inner().retain_count(), 1);
    assert!(serde_json::from_str::<Slot<u32>>("null").is_err());
}

// How long a read lasts.

/// Every way for an object to leave a slot. Each drops whatever handles it gets back.
fn ways_out<T: Kind + ?Sized>() -> [fn(Slot<T>, Retained<T>); 6] {
    [
        |slot, new| slot.set(new),
        |slot, new| drop(slot.swap(new)),
        |slot, new| drop(slot.compare_and_swap(&slot.load(), new).unwrap()),
        |slot, new| drop(slot.update(|_| new.retain())),
        |slot, _| drop(slot.into_inner()),
        |slot, _| drop(slot),
    ]
}

fn a_read_becomes_a_retain_however_the_object_leaves<T: Kind + ?Sized>() {
    for leave in ways_out::<T>() {
        let drops = Drops::new();
        let slot = T::slot(&drops, 1);
        let pool = AutoreleasePool::new();
        let read = slot.get(&pool);
        leave(slot, T::make(&drops, 2));
        assert_eq!(drops.ids(), [2]);
        assert_eq!((read.id(), read.retain_count()), (1, 1));
        pool.drain();
        assert_eq!(drops.ids(), [2, 1]);
    }
}

fn a_read_into_a_detached_pool_lasts_however_the_object_leaves<T: Kind + ?Sized>() {
    for leave in ways_out::<T>() {
        let drops = Drops::new();
        let slot = T::slot(&drops, 1);
        let pool = DetachedPool::new();
        let read = slot.get(&pool);
        leave(slot, T::make(&drops, 2));
        assert_eq!((read.id(), drops.ids()), (1, vec![2]));
        on_thread(move || pool.drain());
        assert_eq!(drops.ids(), [2, 1]);
    }
}

fn get_mut_fails_while_a_reader_has_the_value<T: Kind + ?Sized>() {
    let slot = OptionSlot::new(Some(T::make(&Drops::new(), 1)));
    let pool = AutoreleasePool::new();
    slot.get(&pool);
    let mut taken = slot.take().unwrap();
    assert!(Retained::get_mut(&mut taken).is_none());
    pool.drain();
    assert!(Retained::get_mut(&mut taken).is_some());

    slot.set(Some(taken));
    let mut taken = slot.with(|_| {
        let mut taken = slot.take().unwrap();
        assert!(Retained::get_mut(&mut taken).is_none());
        taken
    });
    assert!(Retained::get_mut(&mut taken).is_some());
}

#[test]
fn a_value_that_a_reader_has_is_neither_unwrapped_nor_changed_in_place() {
    let slot = Slot::new(Retained::new(String::from("read")));
    let pool = AutoreleasePool::new();
    let read = slot.get(&pool);
    let mut taken = Retained::try_unwrap(slot.into_inner()).unwrap_err();
    Retained::make_mut(&mut taken).push_str(" and changed");
    assert_eq!([&*read, &*taken], ["read", "read and changed"]);
}

#[test]
fn a_weak_handle_upgrades_for_as_long_as_a_read_lasts() {
    let slot = Slot::new(Retained::new(1));
    let weak = Retained::downgrade(&slot.load());
    let pool = AutoreleasePool::new();
    slot.get(&pool);
    drop(slot);
    assert_eq!(weak.upgrade().as_deref(), Some(&1));
    pool.drain();
    assert!(weak.upgrade().is_none());
}

#[test]
fn an_ordinary_read_touches_no_count() {
    // Another test's leaked read could be in this one's way.
    alone(|| {
        let slot = Slot::new(Retained::new(1));
        let (outer, inner) = (AutoreleasePool::new(), AutoreleasePool::new());
        assert_eq!(slot.get(&outer).retain_count(), 1);
        assert_eq!(slot.get(&inner).retain_count(), 1);
        assert_eq!(slot.into_inner().retain_count(), 3);
    });
}

fn a_retained_read_outlives_the_pool_and_the_slot<T: Kind + ?Sized>() {
    let drops = Drops::new();
    let kept = AutoreleasePool::scope(|pool| T::slot(&drops, 1).get(pool).retain());
    assert_eq!((kept.id(), kept.retain_count()), (1, 1));
    assert!(drops.ids().is_empty());
}

fn clear_ends_the_reads_and_the_pool_reads_afresh<T: Kind + ?Sized>() {
    let drops = Drops::new();
    let slot = T::slot(&drops, 0);
    let (mut pool, mut detached) = (AutoreleasePool::new(), DetachedPool::new());
    for id in 0..10 {
        slot.get(&pool);
        slot.get(&detached);
        pool.clear();
        detached.clear();
        // Neither pool may take the object for one that it still has.
        if id % 2 == 0 {
            slot.get(&pool);
        } else {
            slot.get(&detached);
        }
        slot.set(T::make(&drops, id + 1));
        assert_eq!(drops.ids(), Vec::from_iter(0..id));
        pool.clear();
        detached.clear();
        assert_eq!(drops.ids(), Vec::from_iter(0..=id));
    }
}

fn unwinding_ends_the_reads<T: Kind + ?Sized>() {
    let drops = Drops::new();
    let (replaced, untouched) = (T::slot(&drops, 1), T::slot(&drops, 2));
    panic_message(|| {
        let pool = AutoreleasePool::new();
        replaced.get(&pool);
        untouched.get(&pool);
        replaced.set(T::make(&drops, 3));
        quiet_panic("with reads open");
    });
    assert_eq!(drops.ids(), [1]);
    assert_eq!(untouched.into_inner().retain_count(), 1);
}

/// Starts a thread that reads `slot` into a pool. The result has it drain the pool and end.
fn stalled_reader<T: Kind + ?Sized>(slot: &Arc<Slot<T>>) -> impl FnOnce() + use<T> {
    let (slot, step) = (Arc::clone(slot), Arc::new(Barrier::new(2)));
    let reader = thread::spawn({
        let step = Arc::clone(&step);
        move || {
            let pool = AutoreleasePool::new();
            let read = slot.get(&pool);
            let id = read.id();
            step.wait();
            step.wait();
            assert_eq!(read.id(), id);
        }
    });
    step.wait();
    move || {
        step.wait();
        reader.join().unwrap();
    }
}

fn a_writer_does_not_wait_for_a_stalled_reader_which_keeps_only_what_it_read<T: Kind + ?Sized>() {
    let drops = Drops::new();
    let slot = Arc::new(T::slot(&drops, 0));
    let finish = stalled_reader(&slot);
    (1..=100).for_each(|id| slot.set(T::make(&drops, id)));
    assert_eq!(drops.ids(), Vec::from_iter(1..100));
    finish();
    assert_eq!(drops.ids()[99..], [0]);
    assert_ne!(drops.threads()[99], thread::current().id());
}

fn a_replaced_value_dies_at_the_drain_of_the_last_thread_that_read_it<T: Kind + ?Sized>() {
    let drops = Drops::new();
    let slot = Arc::new(T::slot(&drops, 0));
    let readers = Vec::from_iter((0..8).map(|_| stalled_reader(&slot)));
    slot.set(T::make(&drops, 1));
    for finish in readers {
        assert!(drops.ids().is_empty());
        finish();
    }
    assert_eq!(drops.ids(), [0]);
}

// Many reads.

fn reading_again_adds_no_entry<T: Kind + ?Sized>() {
    let slot = T::slot(&Drops::new(), 1);
    let pools = [(); 5].map(|()| AutoreleasePool::new());
    let detached = DetachedPool::new();
    for _ in 0..100 {
        pools.iter().for_each(|pool| _ = slot.get(pool));
        slot.get(&detached);
    }
    assert!(pools.iter().all(|pool| pool.len() <= 1) && detached.len() <= 1);
}

#[test]
fn reading_again_adds_no_entry_once_other_pools_have_made_way() {
    let slot = Slot::new(Retained::new(1));
    let [first, second, last] = [(); 3].map(|()| AutoreleasePool::new());
    for pool in [&first, &second, &last] {
        slot.get(pool);
    }
    let entries = last.len();
    drop((first, second));
    slot.get(&last);
    assert_eq!(last.len(), entries);
}

fn an_object_put_back_in_its_slot_is_released_once<T: Kind + ?Sized>() {
    let drops = Drops::new();
    let slot = OptionSlot::new(Some(T::make(&drops, 1)));
    let pool = AutoreleasePool::new();
    for _ in 0..5 {
        slot.get(&pool);
        slot.set(slot.take());
        slot.set(slot.load());
    }
    drop(slot);
    assert!(drops.ids().is_empty());
    pool.drain();
    assert_eq!(drops.ids(), [1]);
}

fn read_all<'pool, T: Kind + ?Sized>(
    slots: &[Slot<T>],
    pool: &'pool AutoreleasePool,
) -> Vec<Pooled<'pool, T>> {
    slots.iter().map(|slot| slot.get(pool)).collect()
}

fn thousands_of_distinct_reads_all_last_and_none_is_added_twice<T: Kind + ?Sized>() {
    let mut pool = AutoreleasePool::new();
    // The second round has the first one's addresses, buffer and table.
    for _ in 0..2 {
        let drops = Drops::new();
        let slots = T::slots(&drops, MANY);
        let reads = read_all(&slots, &pool);
        let entries = pool.len();
        read_all(&slots, &pool);
        assert!(pool.len() == entries && entries <= slots.len());

        on_thread(move || drop(slots));
        assert!(drops.ids().is_empty());
        assert!(reads.iter().map(|read| read.id()).eq(0..MANY));
        pool.clear();
        assert_eq!(drops.ids(), Vec::from_iter((0..MANY).rev()));
    }
}

fn a_pool_inside_one_that_has_read_thousands_keeps_its_own_reads<T: Kind + ?Sized>() {
    let drops = Drops::new();
    let slots = T::slots(&drops, MANY);
    let (outer, inner) = (AutoreleasePool::new(), AutoreleasePool::new());
    read_all(&slots, &outer);
    let reads = read_all(&slots, &inner);
    let entries = inner.len();
    outer.drain();
    read_all(&slots, &inner);
    assert_eq!(inner.len(), entries);

    drop(slots);
    assert!(drops.ids().is_empty());
    assert!(reads.iter().map(|read| read.id()).eq(0..MANY));
    inner.drain();
    assert_eq!(sorted(drops.ids()), Vec::from_iter(0..MANY));
}

fn one_pool_keeps_every_version_that_it_read<T: Kind + ?Sized>() {
    let drops = Drops::new();
    let slot = T::slot(&drops, 0);
    let pool = AutoreleasePool::new();
    for id in 0..MANY {
        if id % 2 == 0 {
            slot.get(&pool);
        }
        slot.set(T::make(&drops, id + 1));
    }
    assert_eq!(drops.ids(), Vec::from_iter((1..MANY).step_by(2)));
    pool.drain();
    assert_eq!(sorted(drops.ids()), Vec::from_iter(0..MANY));
}

// Several pools, and several slots.

fn pools_that_read_one_object_close_in_any_order<T: Kind + ?Sized>() {
    // Every order of four drains, with the write before each of them.
    for (order, write_at) in (0..24).flat_map(|order| (0..4).map(move |at| (order, at))) {
        let drops = Drops::new();
        let slot = OptionSlot::new(Some(T::make(&drops, 1)));
        let mut pools = Vec::from([(); 4].map(|()| AutoreleasePool::new()));
        pools.iter().for_each(|pool| _ = slot.get(pool));
        let mut choices = order;
        for step in 0..4 {
            if step == write_at {
                slot.set(None);
            }
            assert!(drops.ids().is_empty(), "order {order}, step {step}");
            let open = pools.len();
            pools.remove(choices % open).drain();
            choices /= open;
        }
        assert_eq!(drops.ids(), [1], "order {order}");
    }
}

fn a_read_into_an_outer_pool_outlasts_the_inner_one<T: Kind + ?Sized>() {
    let drops = Drops::new();
    let slot = T::slot(&drops, 1);
    let outer = AutoreleasePool::new();
    let read = AutoreleasePool::scope(|inner| {
        slot.get(inner);
        slot.get(&outer)
    });
    drop(slot);
    assert_eq!((read.id(), drops.ids()), (1, vec![]));
    outer.drain();
    assert_eq!(drops.ids(), [1]);
}

fn an_object_in_two_slots_lasts_whichever_it_leaves_first<T: Kind + ?Sized>() {
    for read_from in [&[0][..], &[1], &[0, 1]] {
        let drops = Drops::new();
        let object = T::make(&drops, 1);
        let slots = [object.retain(), object].map(|object| OptionSlot::new(Some(object)));
        let pool = AutoreleasePool::new();
        read_from.iter().for_each(|&at| _ = slots[at].get(&pool));
        slots[0].set(None);
        let mut last = slots[1].take().unwrap();
        assert!(Retained::get_mut(&mut last).is_none());
        drop(last);
        assert!(drops.ids().is_empty());
        pool.drain();
        assert_eq!(drops.ids(), [1]);
    }
}

fn a_read_lasts_when_its_slot_moves<T: Kind + ?Sized>() {
    let drops = Drops::new();
    let [mut first, mut second] = [1, 2].map(|id| T::slot(&drops, id));
    let pool = AutoreleasePool::new();
    let reads = [first.get(&pool), second.get(&pool)];
    std::mem::swap(&mut first, &mut second);
    first.set(T::make(&drops, 3));
    let boxed = Box::new(second);
    on_thread(move || drop(boxed));
    assert_eq!((reads.map(|read| read.id()), drops.ids()), ([1, 2], vec![]));
    pool.drain();
    assert_eq!(drops.ids(), [2, 1]);
}

struct Link {
    probe: Probe,
    next: OptionSlot<Link>,
}

fn list(drops: &Drops, length: u32) -> OptionSlot<Link> {
    (0..length).rev().fold(OptionSlot::empty(), |next, id| {
        let probe = drops.probe(id);
        OptionSlot::new(Some(Retained::new(Link { probe, next })))
    })
}

#[test]
fn a_walk_goes_on_through_a_list_that_has_been_cut_off() {
    let drops = Drops::new();
    let head = list(&drops, 100);
    let pool = AutoreleasePool::new();
    let first = head.get(&pool);
    head.set(None);
    let walk = std::iter::successors(first, |link| {
        let next = link.next.get(&pool);
        link.next.set(None);
        next
    });
    assert!(walk.map(|link| link.probe.id).eq(0..100));
    assert!(drops.ids().is_empty());
    pool.drain();
    assert_eq!(drops.ids().len(), 100);
}

#[test]
fn a_long_chain_of_slots_drops_on_a_small_stack() {
    let (drops, length) = (Drops::new(), scaled(50_000, 2_000));
    let head = list(&drops, length as u32);
    on_small_stack(move || drop(head));
    assert_eq!(drops.ids().len(), length);
}

// Destructors.

#[test]
fn a_destructor_may_read_and_write_the_slot_that_held_it() {
    for deferred in [false, true] {
        let slot = Rc::new(OptionSlot::<dyn Any>::empty());
        let number = |number: u8| Some(unsize!(Retained::new(number) => dyn Any));
        let meddler = on_drop({
            let slot = Rc::clone(&slot);
            move || {
                let pool = AutoreleasePool::new();
                let read = slot.get(&pool).unwrap();
                slot.update(|value| number(value?.downcast_ref::<u8>()? + 1));
                assert_eq!(read.downcast_ref(), Some(&1_u8));
            }
        });
        slot.set(Some(unsize!(Retained::new(meddler) => dyn Any)));
        let pool = AutoreleasePool::new();
        if deferred {
            slot.get(&pool);
        }
        slot.set(number(1));
        let now = || *slot.load().unwrap().downcast_ref::<u8>().unwrap();
        assert_eq!(now(), if deferred { 1 } else { 2 });
        pool.drain();
        assert_eq!(now(), 2);
    }
}

#[test]
fn a_destructor_may_wait_for_another_thread_to_use_the_slot() {
    struct Waits(bool);
    static SLOT: OptionSlot<Waits> = OptionSlot::empty();
    impl Drop for Waits {
        fn drop(&mut self) {
            if self.0 {
                let other = thread::spawn(|| (SLOT.load().is_some(), SLOT.take().is_some()));
                assert_eq!(other.join().unwrap(), (true, true));
            }
        }
    }
    SLOT.set(Some(Retained::new(Waits(true))));
    SLOT.set(Some(Retained::new(Waits(false))));
    assert!(SLOT.load().is_none());
}

#[test]
fn a_destructor_may_replace_what_the_draining_pool_has_read() {
    let drops = Drops::new();
    let slot = Rc::new(Probe::slot(&drops, 1));
    let pool = AutoreleasePool::new();
    slot.get(&pool);
    let (writer, log) = (Rc::clone(&slot), drops.clone());
    pool.alloc(on_drop(move || {
        writer.set(Probe::make(&log, 2));
        Probe::make(&log, 3).autorelease();
    }));
    pool.drain();
    assert_eq!((drops.ids(), slot.load().id), (vec![3, 1], 2));
}

#[test]
fn a_panicking_destructor_leaves_the_write_done_and_the_other_reads_ended() {
    let drops = Drops::new();
    let bomb = || unsize!(Retained::new(on_drop(|| quiet_panic("boom"))) => dyn Any);
    let probe = |id| unsize!(Probe::make(&drops, id) => dyn Any);
    let slot = Slot::new(bomb());
    assert_eq!(panic_message(|| slot.set(probe(1))), "boom");

    let pool = AutoreleasePool::new();
    for next in [bomb(), probe(2)] {
        slot.get(&pool);
        slot.set(next);
    }
    assert_eq!(panic_message(|| pool.drain()), "boom");
    assert_eq!(drops.ids(), [1]);
}

// The end of a thread.

fn a_guard_in_a_thread_local_keeps_its_reads_until_it_drops<T: Kind + ?Sized>() {
    for turn in TURNS {
        let drops = Drops::new();
        let (report, reports) = mpsc::channel();
        let log = drops.clone();
        on_thread(move || {
            take_turn(turn);
            let slot = Arc::new(T::slot(&log, 1));
            let pool = AutoreleasePool::new();
            slot.get(&pool);
            at_exit(move || {
                // A new thread may take over what this one used for its reads. Windows
                // starts no thread while another is in a thread-local destructor.
                if !cfg!(windows) {
                    stalled_reader(&slot)();
                }
                drop(slot);
                report.send(log.ids()).unwrap();
                drop(pool);
            });
        });
        assert!(reports.recv().unwrap().is_empty(), "{turn:?}");
        assert_eq!(drops.ids(), [1], "{turn:?}");
    }
}

fn slots_work_in_thread_local_destructors<T: Kind + ?Sized>() {
    for (turn, has_read) in TURNS
        .into_iter()
        .flat_map(|turn| [(turn, false), (turn, true)])
    {
        let drops = Drops::new();
        let (report, reports) = mpsc::channel();
        let (slot, log) = (T::slot(&drops, 1), drops.clone());
        on_thread(move || {
            take_turn(turn);
            AutoreleasePool::new().drain();
            if has_read {
                slot.with(|_| ());
            }
            at_exit(move || {
                let pool = AutoreleasePool::new();
                let reads = [slot.get(&pool), slot.get(&pool)];
                slot.set(T::make(&log, 2));
                slot.update(|value| T::make(&log, value.id() + 1));
                let seen = [reads[0].id(), slot.load().id(), slot.with(T::id)];
                report.send((seen, pool.len() <= 1, log.ids())).unwrap();
            });
        });
        assert_eq!(reports.recv().unwrap(), ([1, 3, 3], true, vec![2]));
        assert_eq!(drops.ids(), [2, 1, 3]);
    }
}

fn a_leaked_pools_read_outlives_its_thread<T: Kind + ?Sized>() {
    let drops = Drops::new();
    let slot = Arc::new(T::slot(&drops, 1));
    let read: Pooled<'static, T> = on_leaky_thread(|| {
        let pool: &AutoreleasePool = Box::leak(Box::default());
        slot.get(pool)
    });
    stalled_reader(&slot)();
    drop(slot);
    assert_eq!((read.id(), drops.ids()), (1, vec![]));
}
