//! Under loom a record has one hazard slot in front and one in its table, and a block of shared
//! slots has one. So a second read adds a table or a block, and a third finds the record full.

use std::mem::ManuallyDrop;
use std::panic::Location;
use std::rc::Rc;

use super::value::{Census, Value};
use super::{model, spawn};
use crate::runtime::thread::exit_thread;
use crate::{AutoreleasePool, DetachedPool, Retained, Slot, unsize};

fn slot(census: &Census, number: u32) -> Rc<Slot<Value>> {
    Rc::new(Slot::new(Retained::new(census.value(number))))
}

/// Replaces the value, and writes to the old one if no reader has it.
fn write(slot: &Rc<Slot<Value>>, value: Value) -> impl FnOnce() + use<> {
    // Made now: loom needs every run of a schedule to compare addresses alike, and an object
    // made later might get a freed one's address in some runs.
    let (slot, new) = (Rc::clone(slot), Retained::new(value));
    let thread = spawn(move || {
        if let Some(old) = Retained::get_mut(&mut slot.swap(new)) {
            old.write(0);
        }
    });
    || thread.join().unwrap()
}

fn read_in_real_time(slot: &Slot<Value>) -> u32 {
    (slot.get(&DetachedPool::real_time(Location::caller(), 0))).read()
}

#[test]
fn no_kind_of_read_is_missed_by_a_write() {
    let reads: [fn(&Slot<Value>) -> u32; 6] = [
        read_in_real_time,
        |slot| slot.get(&AutoreleasePool::new()).read(),
        |slot| AutoreleasePool::scope(|pool| slot.get(pool).retain()).read(),
        |slot| slot.get(&DetachedPool::new()).read(),
        |slot| slot.load().read(),
        |slot| slot.with(Value::read).max(slot.with(Value::read)),
    ];
    for read in reads {
        model(4, move || {
            let census = Census::default();
            let slot = slot(&census, 1);
            let join = write(&slot, census.value(2));
            assert!(matches!(read(&slot), 1 | 2));
            join();
            assert_eq!((census.alive(), slot.load().retain_count()), (1, 2));
        });
    }
}

#[test]
fn a_read_survives_two_writers() {
    model(2, || {
        let census = Census::default();
        let slot = slot(&census, 1);
        let joins = [2, 3].map(|number| write(&slot, census.value(number)));
        assert!(matches!(slot.get(&AutoreleasePool::new()).read(), 1..=3));
        joins.into_iter().for_each(|join| join());
        assert_eq!(census.alive(), 1);
    });
}

#[test]
fn an_address_that_comes_back_in_another_slot_is_not_paid_for() {
    model(4, || {
        let census = Census::default();
        let first = slot(&census, 1);
        let (writer, new) = (Rc::clone(&first), Retained::new(census.value(2)));
        let thread = spawn(move || {
            // Writing to the unique old object stands for freeing it and reusing its address.
            let mut old = writer.swap(new);
            if let Some(value) = Retained::get_mut(&mut old) {
                value.write(7);
                drop(Slot::new(old));
            }
        });
        assert!(matches!(first.get(&AutoreleasePool::new()).read(), 1 | 2));
        thread.join().unwrap();
        assert_eq!(census.alive(), 1);
    });
}

#[test]
fn two_updates_both_count() {
    model(3, || {
        let census = Census::default();
        let slot = slot(&census, 0);
        let add_one = {
            let (slot, census) = (Rc::clone(&slot), census.clone());
            move || drop(slot.update(|old| census.value(old.read() + 1)))
        };
        let thread = spawn(add_one.clone());
        add_one();
        thread.join().unwrap();
        assert_eq!((slot.load().read(), census.alive()), (2, 1));
    });
}

#[test]
fn a_read_and_its_drain_may_race_with_the_drop_of_the_slot() {
    model(5, || {
        let census = Census::default();
        let slot = Slot::new(Retained::new(census.value(1)));
        let pool = AutoreleasePool::new();
        let value = slot.get(&pool);
        let thread = spawn(move || drop(slot));
        assert_eq!(value.read(), 1);
        pool.drain();
        thread.join().unwrap();
        assert_eq!(census.alive(), 0);
    });
}

#[test]
fn a_hazard_slot_may_be_reused_while_a_writer_pays_it() {
    model(3, || {
        let census = Census::default();
        let first = slot(&census, 1);
        let same_object = Slot::new(first.load());
        let mut pool = AutoreleasePool::new();
        assert_eq!(first.get(&pool).read(), 1);
        let join = write(&first, census.value(2));
        pool.clear();
        let value = same_object.get(&pool);
        drop(same_object);
        assert_eq!(value.read(), 1);
        pool.drain();
        join();
        assert_eq!(census.alive(), 1);
    });
}

#[test]
fn a_read_that_finds_no_room_adds_a_table_or_else_counts() {
    for filled in [1, 2] {
        model(4, move || {
            let census = Census::default();
            let fillers = Vec::from_iter((0..filled).map(|_| slot(&census, 9)));
            let (slot, pool) = (slot(&census, 1), AutoreleasePool::new());
            fillers.iter().for_each(|filler| _ = filler.get(&pool));
            let join = write(&slot, census.value(2));
            let value = slot.get(&pool);
            join();
            assert!(matches!(value.read(), 1 | 2));
            pool.drain();
            assert_eq!(census.alive(), filled + 1);
        });
    }
}

#[test]
fn a_second_reader_with_no_record_is_not_missed() {
    model(2, || {
        let census = Census::default();
        let slot = slot(&census, 1);
        assert_eq!(read_in_real_time(&slot), 1);
        let reader = spawn({
            let slot = Rc::clone(&slot);
            move || read_in_real_time(&slot)
        });
        let join = write(&slot, census.value(2));
        assert!(matches!(read_in_real_time(&slot), 1 | 2));
        assert!(matches!(reader.join().unwrap(), 1 | 2));
        join();
        assert_eq!(census.alive(), 1);
    });
}

#[test]
fn a_slots_first_read_through_a_record_is_not_missed_after_others() {
    model(4, || {
        let census = Census::default();
        let slot = slot(&census, 1);
        assert_eq!(read_in_real_time(&slot), 1);
        let join = write(&slot, census.value(2));
        assert!(matches!(slot.get(&AutoreleasePool::new()).read(), 1 | 2));
        join();
        assert_eq!(census.alive(), 1);
    });
}

#[test]
fn a_scan_gets_past_a_record_whose_thread_is_ending() {
    model(3, || {
        let census = Census::default();
        let (slot, pool) = (slot(&census, 1), AutoreleasePool::new());
        // This record is the older, so the scan reaches it through the other.
        let value = slot.get(&pool);
        let passer_by = spawn({
            let slot = Rc::clone(&slot);
            move || slot.load().read()
        });
        slot.set(Retained::new(census.value(2)));
        assert_eq!(value.read(), 1);
        assert!(matches!(passer_by.join().unwrap(), 1 | 2));
        pool.drain();
        assert_eq!(census.alive(), 1);
    });
}

#[test]
fn a_writer_that_was_the_only_reader_sees_a_new_one() {
    model(4, || {
        let census = Census::default();
        let (slot, new) = (slot(&census, 1), Retained::new(census.value(2)));
        assert_eq!(slot.load().read(), 1);
        let newcomer = spawn({
            let slot = Rc::clone(&slot);
            move || slot.get(&AutoreleasePool::new()).read()
        });
        slot.set(new);
        assert!(matches!(newcomer.join().unwrap(), 1 | 2));
        assert_eq!(census.alive(), 1);
    });
}

#[test]
fn a_writer_frees_an_orphan_only_after_its_last_withdrawal_and_every_scan() {
    model(2, || {
        let census = Census::default();
        let slot = slot(&census, 1);
        let pool = ManuallyDrop::new(AutoreleasePool::new());
        let value = slot.get(&*pool);
        exit_thread();
        let joins = [2, 3].map(|number| write(&slot, census.value(number)));
        assert_eq!(value.read(), 1);
        ManuallyDrop::into_inner(pool).drain();
        joins.into_iter().for_each(|join| join());
        assert_eq!(census.alive(), 1);
    });
}

#[test]
fn a_hazard_pointer_outlasts_the_exit_work_of_its_thread() {
    model(3, || {
        let census = Census::default();
        let slot = slot(&census, 1);
        let pool = ManuallyDrop::new(AutoreleasePool::new());
        let value = slot.get(&*pool);
        let (heir, next) = (Rc::clone(&slot), census.value(2));
        let thread = spawn(move || {
            assert_eq!(heir.get(&AutoreleasePool::new()).read(), 1);
            heir.set(Retained::new(next));
        });
        exit_thread();
        assert_eq!(value.read(), 1);
        ManuallyDrop::into_inner(pool).drain();
        thread.join().unwrap();
        assert_eq!(census.alive(), 1);
    });
}

#[test]
fn a_wide_handle_is_read_through_its_box() {
    model(4, || {
        let census = Census::default();
        let slice = |number| unsize!(Retained::new([census.value(number)]) => [Value]);
        let slot = Rc::new(Slot::new(slice(1)));
        let (writer, new) = (Rc::clone(&slot), slice(2));
        let thread = spawn(move || {
            if let Some([old]) = Retained::get_mut(&mut writer.swap(new)) {
                old.write(0);
            }
        });
        assert!(matches!(slot.get(&AutoreleasePool::new())[0].read(), 1 | 2));
        thread.join().unwrap();
        assert_eq!(census.alive(), 1);
    });
}
