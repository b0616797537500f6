//! The dump of a thread's pools.

use std::rc::Rc;
use std::thread;

use autorelease::diagnostics::pools;
use autorelease::{
    AutoreleasePool, DetachedPool, Object, OptionSlot, PoolIteratorExt, Retained, Slot, raw,
    with_pool,
};

use crate::common::on_drop;

/// Asserts that the top pool has one entry from this line once the expression has run.
macro_rules! added_here {
    ($type_name:expr, $add:expr) => {{
        let _ = $add;
        let entries = pools().open.pop().unwrap().entries;
        let here = entries
            .iter()
            .filter(|row| (row.site.file(), row.site.line()) == (file!(), line!()));
        let here = Vec::from_iter(here.map(|row| (row.type_name, row.count)));
        assert_eq!(here, [($type_name, 1)], "{entries:?}");
    }};
}

/// The lines that opened this thread's pools.
fn opened() -> Vec<u32> {
    let open = pools().open;
    assert!(open.iter().all(|pool| pool.opened_at.file() == file!()));
    open.iter().map(|pool| pool.opened_at.line()).collect()
}

#[test]
fn every_way_to_open_a_pool_names_the_users_line() {
    assert_eq!(with_pool(opened), [line!()]);
    assert_eq!(AutoreleasePool::scope(|_| opened()), [line!()]);
    assert_eq!((AutoreleasePool::new(), opened()).1, [line!()]);
    assert_eq!((AutoreleasePool::default(), opened()).1, [line!()]);
    (0..2).for_each_pooled(1, |_, _| assert_eq!(opened(), [line!()]));
}

#[test]
fn every_way_to_add_an_entry_names_the_users_line_and_the_type() {
    let pool = AutoreleasePool::new();
    let object = Retained::new(0_u8);
    let pointer = Retained::into_raw(object.retain());
    let (slot, text) = (Slot::new(object.retain()), OptionSlot::<str>::empty());
    text.set(Some("a".into()));

    added_here!("u8", object.retain().autorelease());
    added_here!("u8", object.retain().try_autorelease());
    // SAFETY: it takes the count from `into_raw`.
    added_here!("u8", unsafe { raw::autorelease(pointer) });
    added_here!("u8", pool.add(object.retain()));
    added_here!("u16", Rc::new(0_u16).autorelease());
    added_here!("u16", pool.add(Rc::new(0_u16)));
    added_here!("u32", pool.alloc(0_u32));
    added_here!("u32", pool.alloc_copy(0_u32));
    added_here!("[u8]", pool.alloc_slice_copy(b"a"));
    added_here!("str", pool.alloc_str("a"));
    added_here!("str", pool.alloc_fmt(format_args!("{object}")));
    added_here!("u8", slot.get(&pool));
    added_here!("str", text.get(&pool));
}

#[test]
fn pools_are_listed_oldest_first_until_they_close_in_any_order() {
    let (outer, first) = (AutoreleasePool::new(), line!());
    let (middle, second) = (AutoreleasePool::new(), line!());
    let (inner, third) = (AutoreleasePool::new(), line!());
    assert_eq!(opened(), [first, second, third]);
    drop(middle);
    assert_eq!(opened(), [first, third]);
    drop((outer, inner));
    assert!(opened().is_empty());
}

#[test]
fn detached_pools_and_other_threads_pools_are_left_out() {
    let _detached = DetachedPool::new();
    assert!(opened().is_empty());
    with_pool(|| assert!(thread::spawn(opened).join().unwrap().is_empty()));
}

#[test]
fn the_high_water_mark_outlasts_a_clear_but_not_the_pool() {
    let marks = || Vec::from_iter(pools().open.iter().map(|pool| (pool.len, pool.high_water)));
    let mut pool = AutoreleasePool::new();
    for number in 0..100 {
        pool.alloc(number);
    }
    pool.clear();
    pool.alloc(0);
    assert_eq!(marks(), [(1, 100)]);
    pool.drain();
    assert_eq!(with_pool(marks), [(0, 0)]);
}

#[test]
fn an_entry_is_listed_while_its_handle_is_still_held() {
    with_pool(|| {
        let _held = Retained::new(0_u8).autorelease();
        assert_eq!(pools().open[0].entries[0].type_name, "u8");
    });
}

#[test]
fn a_destructor_sees_what_its_drain_has_yet_to_release() {
    AutoreleasePool::scope(|pool| {
        pool.alloc(0_u8);
        pool.alloc(on_drop(|| assert_eq!(pools().open[0].len, 1)));
    });
}

#[test]
fn the_table_groups_entries_and_counts_autoreleases_with_no_pool() {
    assert_eq!(pools().to_string(), "0 pool(s) open on this thread\n");
    let (_, once) = (*Retained::new(0).autorelease(), line!());
    let (_, thrice) = ([0; 3].map(|n| *Retained::new(n).autorelease()), line!());
    let pool = AutoreleasePool::new();
    pool.alloc_str("a");
    for number in 0..12_u8 {
        pool.alloc(number);
    }
    let _empty = AutoreleasePool::new();

    let dump = pools();
    let [outer, inner] = [0, 1].map(|index| dump.open[index].opened_at);
    let [numbers, text] = [0, 1].map(|index| dump.open[0].entries[index].site);
    let [often, seldom] = [0, 1].map(|index| dump.without_pool[index].0);
    assert_eq!((often.line(), seldom.line()), (thrice, once));
    let expected = format!(
        "2 pool(s) open on this thread
pool opened at {outer}: 13 entries, at most 13
  entries  type  added at
       12  u8    {numbers}
        1  str   {text}
pool opened at {inner}: 0 entries, at most 0
autoreleased with no pool open
  times  at
      3  {often}
      1  {seldom}
"
    );
    assert_eq!(dump.to_string(), expected);
}
