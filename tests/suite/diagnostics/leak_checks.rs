//! The leak check for users' tests.

use std::cell::RefCell;
use std::sync::Barrier;
use std::thread;

use autorelease::diagnostics::{LeakCheck, Leaks, assert_no_leaks, check_leaks};
use autorelease::{AutoreleasePool, Object, Retained};

use crate::common::{panic_message, quiet_panic};

fn rows(leaks: &Leaks) -> Vec<(&str, usize)> {
    Vec::from_iter(
        leaks
            .by_site
            .iter()
            .map(|leak| (leak.type_name, leak.objects)),
    )
}

#[test]
fn work_that_frees_everything_passes_and_gives_its_result() {
    let weak = assert_no_leaks(|| {
        Retained::new(1).try_autorelease().unwrap();
        Retained::downgrade(&Retained::new(2))
    });
    assert!(weak.upgrade().is_none());
}

#[test]
fn a_failure_lists_each_line_with_the_most_bytes_first() {
    let (mut small, mut large, mut line) = (Vec::new(), None, 0);
    let leaks = check_leaks(|| {
        small.extend((0..3).map(|_| Retained::new(0_u8)));
        drop(Retained::new(0_u16));
        (large, line) = (Some(Retained::new([0_u8; 999])), line!());
    });
    let leaks = leaks.unwrap_err();
    assert_eq!(rows(&leaks), [("[u8; 999]", 1), ("u8", 3)]);
    let site = leaks.by_site[0].site;
    assert_eq!((site.file(), site.line()), (file!(), line));

    let table = leaks.to_string();
    assert!(table.starts_with("4 object(s) leaked\n  objects  bytes  type       made at\n"));
    assert!(table.contains(&format!("[u8; 999]  {site}\n")), "{table}");
    assert_eq!(format!("{leaks:?}"), table);
}

#[test]
fn the_assertion_panics_with_the_table_of_a_cycle() {
    struct Node(RefCell<Option<Retained<Node>>>);
    let mut weak = None;
    let message = panic_message(|| {
        assert_no_leaks(|| {
            let node = Retained::new(Node(RefCell::default()));
            node.0.replace(Some(node.retain()));
            weak = Some(Retained::downgrade(&node));
        });
    });
    assert!(message.starts_with("1 object(s) leaked"), "{message}");
    assert!(message.contains("::Node") && message.contains(file!()));
    weak.unwrap().upgrade().unwrap().0.take();
}

#[test]
fn objects_in_the_result_or_in_an_outer_pool_are_leaks() {
    assert!(check_leaks(|| Retained::new(1)).is_err());
    let outer = AutoreleasePool::new();
    assert!(check_leaks(|| *outer.alloc(1)).is_err());
}

#[test]
fn freeing_an_older_object_from_the_same_line_hides_no_leak() {
    let make = || Retained::new(0_u8);
    let mut kept = make();
    let leaks = check_leaks(|| kept = make()).unwrap_err();
    assert_eq!(rows(&leaks), [("u8", 1)]);
}

#[test]
fn checks_on_other_threads_do_not_see_each_others_objects() {
    let make = || Retained::new(0_u8);
    let together = &Barrier::new(4);
    thread::scope(|threads| {
        for leaked in 0..4 {
            threads.spawn(move || {
                let mut kept = Vec::new();
                let result = check_leaks(|| {
                    together.wait();
                    kept.extend((0..1_000).map(|_| make()));
                    kept.truncate(leaked);
                    together.wait();
                });
                together.wait();
                let found = result.map_or_else(|leaks| leaks.by_site[0].objects, |()| 0);
                assert_eq!(found, leaked);
            });
        }
    });
}

#[test]
fn an_object_that_dies_on_another_thread_is_no_leak() {
    assert_no_leaks(|| {
        let object = Retained::new(1);
        thread::spawn(|| drop(object)).join().unwrap();
    });
}

#[test]
fn another_thread_is_checked_only_inside_watch() {
    let check = LeakCheck::new();
    let _kept = thread::scope(|threads| {
        let worker = threads.spawn(|| (check.watch(|| Retained::new(0_u8)), Retained::new(0_u16)));
        worker.join().unwrap()
    });
    assert_eq!(rows(&check.finish().unwrap_err()), [("u8", 1)]);
}

#[test]
fn an_outer_check_sees_what_an_inner_one_does_but_not_the_reverse() {
    let mut kept = (None, None);
    let outer = check_leaks(|| {
        kept.0 = Some(Retained::new(0_u16));
        let inner = check_leaks(|| kept.1 = Some(Retained::new(0_u8)));
        assert_eq!(rows(&inner.unwrap_err()), [("u8", 1)]);
    });
    assert_eq!(rows(&outer.unwrap_err()), [("u16", 1), ("u8", 1)]);
}

#[test]
fn a_panic_ends_the_watch() {
    let check = LeakCheck::new();
    panic_message(|| check.watch(|| quiet_panic("work")));
    let _later = Retained::new(1);
    check.finish().unwrap();
}
