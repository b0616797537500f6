//! `live_objects`. Tests run side by side, so each counts a type or a line of its own.

use std::borrow::Cow;
use std::ffi::{CStr, OsStr};
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Barrier;
use std::thread;

use autorelease::diagnostics::{Amount, live_objects};
use autorelease::{
    AutoreleasePool, DetachedPool, Object, Retained, Slot, ThinRetained, unsize, with_pool,
};

use crate::common::{alone, on_drop, panic_message, quiet_panic, scaled};

/// The live, peak and total objects of `T`.
fn counts<T: ?Sized>() -> [i64; 3] {
    let row = live_objects().of::<T>().unwrap();
    [row.live.objects, row.peak.objects, row.total.objects]
}

/// Asserts that the expression leaves one object alive, and that the census gives it this line.
macro_rules! made_here {
    ($make:expr) => {{
        let _made = $make;
        assert_eq!(alive_from(line!()), 1, "{}", stringify!($make));
    }};
}

fn alive_from(line: u32) -> i64 {
    let rows = live_objects().by_site.into_iter();
    let here = rows.filter(|row| {
        row.site
            .is_some_and(|at| (at.file(), at.line()) == (file!(), line))
    });
    here.map(|row| row.live.objects).sum()
}

#[test]
fn thin_and_formatted_objects_name_the_callers_line() {
    made_here!(ThinRetained::new(0, [1]));
    made_here!(ThinRetained::new(0, (0..9).filter(|n| n % 2 == 0)));
    made_here!(ThinRetained::<u8, u8>::default());
    made_here!(Retained::<str>::format(format_args!("{}", line!())));
    made_here!(Retained::<str>::from(format_args!("{:300?}", Some(1))));
}

#[test]
fn every_constructor_names_the_users_line() {
    made_here!(Retained::new(1));
    made_here!(Retained::pin(1));
    made_here!(Retained::new_cyclic(|_| 1));
    made_here!(Retained::<u8>::new_uninit());
    made_here!(Retained::<u8>::new_zeroed());
    made_here!(Retained::<[u8]>::new_uninit_slice(2));
    made_here!(Retained::<[u8]>::new_zeroed_slice(2));
    made_here!(Retained::<u8>::default());
    made_here!(Retained::<[u8]>::default());
    made_here!(Retained::<str>::default());
    made_here!(Retained::<CStr>::default());
    made_here!(Pin::<Retained<u8>>::default());
    made_here!(Slot::<u8>::default());
    #[cfg(feature = "collect")]
    alone(|| {
        made_here!(Retained::tracked(1));
        made_here!(Retained::tracked_local(1));
    });
}

#[test]
fn every_conversion_names_the_users_line() {
    made_here!(Retained::<u8>::from(1));
    made_here!(Into::<Retained<u8>>::into(1));
    made_here!(Retained::<u8>::from(Box::new(1)));
    made_here!(Retained::<[u8]>::from([1, 2]));
    made_here!(Retained::<[u8]>::from(&[1, 2][..]));
    made_here!(Retained::<[u8]>::from(&mut [1, 2][..]));
    made_here!(Retained::<[u8]>::from(vec![1, 2]));
    made_here!(Retained::<[u8]>::from_iter(0..9));
    made_here!(Retained::<[u8]>::from_iter((0..9).filter(|n| n % 2 == 0)));
    made_here!(Retained::<str>::from("a"));
    made_here!(Retained::<str>::from(String::from("a")));
    made_here!(Retained::<str>::from(Cow::Borrowed("a")));
    made_here!(Retained::<CStr>::from(c"a"));
    made_here!(Retained::<OsStr>::from(OsStr::new("a")));
    made_here!(Retained::<Path>::from(PathBuf::from("a")));
    made_here!(autorelease::CopyOnWrite::to_retained("a"));
}

#[test]
fn a_copy_on_write_or_an_update_names_the_users_line() {
    let mut object = Retained::new(1);
    let shared = object.retain();
    made_here!(Retained::make_mut(&mut object));
    let _weak = Retained::downgrade(&object);
    made_here!(Retained::make_mut(&mut object));
    let slot = Slot::new(shared);
    made_here!(slot.update(|old| old + 1));
}

#[test]
fn every_pool_method_names_the_users_line() {
    let (pool, detached) = (AutoreleasePool::new(), DetachedPool::new());
    let long = "x".repeat(5_000);
    made_here!(pool.alloc(1));
    made_here!(pool.alloc_copy(&long));
    made_here!(pool.alloc_slice_copy(&[1, 2]));
    made_here!(pool.alloc_str("a"));
    made_here!(pool.alloc_fmt(format_args!("plain")));
    made_here!(pool.alloc_fmt(format_args!("{}", long.len())));
    made_here!(pool.alloc_fmt(format_args!("{long}")));
    made_here!(detached.alloc(1));
    made_here!(detached.alloc_copy(1));
    made_here!(detached.alloc_slice_copy(&[1, 2]));
    made_here!(detached.alloc_str("a"));
    made_here!(detached.alloc_fmt(format_args!("{long}")));
}

#[test]
fn a_types_peak_is_not_the_sum_of_its_lines_peaks() {
    struct Item;
    drop(Vec::from_iter((0..5).map(|_| Retained::new(Item))));
    let _three = Vec::from_iter((0..3).map(|_| Retained::new(Item)));
    assert_eq!(counts::<Item>(), [3, 5, 8]);

    let rows = live_objects().by_site.into_iter();
    let lines = rows.filter(|row| row.type_name == std::any::type_name::<Item>());
    let lines = lines.map(|row| (row.live.objects, row.peak.objects));
    assert_eq!(Vec::from_iter(lines), [(3, 3), (0, 5)]);
}

#[test]
fn bytes_follow_each_objects_own_size() {
    #[derive(Clone)]
    struct Word(#[expect(dead_code)] u64);
    let bytes = || live_objects().of::<[Word]>().unwrap().live.bytes;
    let short = Retained::<[Word]>::from(vec![Word(0); 10]);
    let of_short = bytes();
    let _long = Retained::<[Word]>::from(vec![Word(0); 1_010]);
    drop(short);
    assert!(of_short > 80);
    assert_eq!(bytes(), of_short + 8_000);
}

#[test]
fn an_object_stops_being_live_however_its_value_ends() {
    struct Item;
    let weak = Retained::downgrade(&Retained::new(Item));
    Retained::into_inner(Retained::new(Item)).unwrap();
    assert!(Retained::try_unwrap(Retained::new(Item)).is_ok());
    drop(unsize!(Retained::new(Item) => dyn Send));
    with_pool(|| drop(Retained::new(Item).autorelease()));
    panic_message(|| drop(Retained::<Item>::new_cyclic(|_| quiet_panic("unborn"))));
    assert_eq!(counts::<Item>(), [0, 1, 6]);
    drop(weak);
    assert_eq!(counts::<Item>(), [0, 1, 6]);

    let (bomb, line) = (Retained::new(on_drop(|| quiet_panic("drop"))), line!());
    panic_message(|| drop(bomb));
    assert_eq!(alive_from(line), 0);
}

#[test]
fn the_peak_is_exact_when_threads_take_turns() {
    struct Item;
    for _ in 0..12 {
        let producer = thread::spawn(|| Vec::from_iter((0..100).map(|_| Retained::new(Item))));
        drop(producer.join().unwrap());
    }
    assert_eq!(counts::<Item>(), [0, 100, 1_200]);
}

#[test]
fn the_peak_is_exact_when_threads_hold_objects_together() {
    struct Item;
    let (each, all_made) = (scaled(5_000, 500), Barrier::new(4));
    thread::scope(|threads| {
        for _ in 0..4 {
            threads.spawn(|| {
                let _held = Vec::from_iter((0..each).map(|_| Retained::new(Item)));
                all_made.wait();
            });
        }
    });
    let all = 4 * each as i64;
    assert_eq!(counts::<Item>(), [0, all, all]);
}

#[test]
fn subtraction_keeps_only_what_changed() {
    alone(|| {
        let (_steady, dying) = (Retained::new(0_u8), Retained::new(0_u16));
        let before = live_objects();
        drop(dying);
        let _born = [Retained::new(0_u32), Retained::new(0_u32)];
        let after = live_objects();

        let change = &after - &before;
        let rows = change.by_type.iter();
        let rows = rows.map(|row| (row.type_name, row.live.objects, row.total.objects));
        assert_eq!(Vec::from_iter(rows), [("u32", 2, 2), ("u16", -1, 0)]);
        assert_eq!((change.by_site.len(), change.live().objects), (3, 1));
        assert_eq!((&before - &after).of::<u32>().unwrap().live.objects, -2);
        assert!((after.clone() - after).by_site.is_empty());
    });
}

#[test]
fn the_crates_own_boxes_and_foreign_objects_are_not_counted() {
    alone(|| {
        let pool = AutoreleasePool::new();
        pool.add(Rc::new(1));
        assert_eq!(live_objects().live(), Amount::default());
        let _wide = Slot::<str>::new("a".into());
        assert_eq!(live_objects().live().objects, 1);
    });
}

#[test]
fn the_table_has_aligned_columns_and_the_most_bytes_first() {
    alone(|| {
        let _small = Retained::new(0_u8);
        let _large = Retained::new([0_u8; 100_000]);
        let census = live_objects();
        let [large, small] = [0, 1].map(|row| census.by_type[row].live.bytes);
        let [first, second] = [0, 1].map(|row| census.by_site[row].site.unwrap());
        let expected = format!(
            "objects by type
  live   bytes  peak   bytes  total   bytes  type
     1  {large}     1  {large}      1  {large}  [u8; 100000]
     1  {small:6}     1  {small:6}      1  {small:6}  u8
objects by line
  live   bytes  peak   bytes  total   bytes  type          made at
     1  {large}     1  {large}      1  {large}  [u8; 100000]  {first}
     1  {small:6}     1  {small:6}      1  {small:6}  u8            {second}
"
        );
        assert_eq!(census.to_string(), expected);
    });
}
