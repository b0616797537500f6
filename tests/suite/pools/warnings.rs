//! The two warnings: an autorelease with no pool, and a pool that keeps growing.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::atomic::{AtomicUsize, Ordering};

use autorelease::{AutoreleasePool, Object, Retained, set_growth_warning, with_pool};

use crate::common::exit::{TURNS, at_exit, take_turn};
use crate::common::logger::{all_logged, logged_during, on_each_message};
use crate::common::{Drops, alone, on_thread, panic_message, quiet_panic};

struct Texture;

#[track_caller]
fn assert_one_warning_at(line: u32, warnings: &[String]) {
    let site = format!("{}:{line}:", file!());
    assert!(
        matches!(warnings, [only] if only.contains(&site)),
        "{site} in {warnings:?}"
    );
}

fn fill(entries: usize) {
    (0..entries).for_each(|n| drop(Retained::new(n).autorelease()));
}

#[test]
fn a_loop_with_no_pool_keeps_nothing_and_warns_once_naming_the_call_and_the_type() {
    let texture = Retained::new(Texture);
    let (draw, line) = (|| drop(texture.retain().autorelease()), line!());
    let warnings = logged_during(|| (0..1_000).for_each(|_| draw()));
    assert_eq!(texture.retain_count(), 1);
    assert_one_warning_at(line, &warnings);
    assert!(warnings[0].contains("Texture"), "{warnings:?}");
}

#[test]
fn each_call_site_warns_once_even_when_they_alternate() {
    let warnings = logged_during(|| {
        for _ in 0..10 {
            Retained::new(Texture).autorelease();
            Rc::new(Texture).autorelease();
        }
    });
    assert!(matches!(&*warnings, [a, b] if a.contains("Retained<") && b.contains("Rc<")));
}

#[test]
fn each_thread_warns_for_itself() {
    for _ in 0..2 {
        assert_eq!(on_thread(|| logged_during(|| fill(10))).len(), 1);
    }
}

#[test]
fn a_loop_in_a_thread_local_destructor_warns_once() {
    struct AtExit;
    logged_during(|| ());
    for turn in TURNS {
        on_thread(|| {
            take_turn(turn);
            with_pool(|| ());
            at_exit(|| (0..10).for_each(|_| drop(Retained::new(AtExit).autorelease())));
        });
    }
    let warnings = all_logged()
        .into_iter()
        .filter(|text| text.contains("AtExit"));
    assert_eq!(warnings.count(), TURNS.len());
}

#[test]
fn correct_use_logs_nothing() {
    let warnings = logged_during(|| {
        drop(Retained::new(Texture).try_autorelease());
        drop(with_pool(|| Retained::new(Texture).autorelease()));
        with_pool(|| fill(1_000));
    });
    assert_eq!(warnings, [""; 0]);
}

#[test]
fn a_long_loop_under_one_pool_warns_once_past_a_million_naming_where_it_was_opened() {
    let (_pool, line) = (AutoreleasePool::new(), line!());
    assert_eq!(logged_during(|| fill(1_000_000)), [""; 0]);
    assert_one_warning_at(line, &logged_during(|| fill(1)));
    assert_eq!(logged_during(|| fill(100_000)), [""; 0]);
}

#[test]
fn every_way_to_open_a_pool_names_its_caller() {
    alone(|| {
        set_growth_warning(10);
        let work = || fill(100);
        let openers: [(&dyn Fn(), u32); 4] = [
            (&|| with_pool(work), line!()),
            (&|| AutoreleasePool::scope(|_| work()), line!()),
            (&|| _ = (AutoreleasePool::new(), work()), line!()),
            (&|| _ = (AutoreleasePool::default(), work()), line!()),
        ];
        for (open, line) in openers {
            assert_one_warning_at(line, &logged_during(open));
        }
    });
}

#[test]
fn the_threshold_is_exact_even_in_a_recycled_frame() {
    alone(|| {
        with_pool(|| fill(1_000));
        for threshold in [0, 1, 16, 100, 5_000] {
            set_growth_warning(threshold);
            for add in [
                |_: &AutoreleasePool| fill(1),
                |pool: &AutoreleasePool| _ = pool.alloc(0),
            ] {
                let pool = AutoreleasePool::new();
                let adding = |n| logged_during(|| (0..n).for_each(|_| add(&pool))).len();
                assert_eq!([adding(threshold), adding(1), adding(100)], [0, 1, 0]);
            }
        }
    });
}

#[test]
fn a_pool_that_is_cleared_in_time_never_warns() {
    alone(|| {
        set_growth_warning(10);
        let mut pool = AutoreleasePool::new();
        for _ in 0..10 {
            assert_eq!(logged_during(|| fill(10)), [""; 0]);
            pool.clear();
        }
    });
}

#[test]
fn the_growth_warning_can_be_turned_off() {
    alone(|| {
        set_growth_warning(usize::MAX);
        assert_eq!(logged_during(|| with_pool(|| fill(1_000_001))), [""; 0]);
    });
}

#[test]
fn a_logger_may_itself_autorelease() {
    static CALLS: AtomicUsize = AtomicUsize::new(0);
    alone(|| {
        on_each_message(|| {
            CALLS.fetch_add(1, Ordering::Relaxed);
            fill(100);
        });
        Retained::new(Texture).autorelease();
        assert_eq!(
            CALLS.swap(0, Ordering::Relaxed),
            1,
            "the logger is not called from inside itself"
        );

        set_growth_warning(16);
        let pool = AutoreleasePool::new();
        (0..17).for_each(|n| assert_eq!(*pool.alloc(n), n));
        assert_eq!((CALLS.load(Ordering::Relaxed), pool.len()), (1, 117));
    });
}

#[test]
fn a_logger_may_close_the_pool_that_it_is_told_about() {
    thread_local!(static POOL: RefCell<Option<AutoreleasePool>> = const { RefCell::new(None) });
    alone(|| {
        on_each_message(|| drop(POOL.take()));
        set_growth_warning(3);
        let outer = AutoreleasePool::new();
        POOL.set(Some(AutoreleasePool::new()));
        fill(4);
        assert_eq!(outer.len(), 1);
    });
}

#[test]
fn a_logger_that_panics_leaks_no_object() {
    alone(|| {
        on_each_message(|| quiet_panic("logger"));
        set_growth_warning(0);
        let drops = Drops::new();
        let autorelease = |id| drop(Retained::new(drops.probe(id)).autorelease());
        panic_message(|| autorelease(1));
        panic_message(|| with_pool(|| autorelease(2)));
        panic_message(|| _ = AutoreleasePool::new().alloc(drops.probe(3)));
        assert_eq!(drops.ids(), [1, 2, 3]);
    });
}

#[test]
fn a_logger_whose_own_pool_grows_is_not_called_again() {
    static MESSAGES: AtomicUsize = AtomicUsize::new(0);
    fn overfill() {
        AutoreleasePool::scope(|pool| (0..3).for_each(|number| _ = pool.alloc(number)));
    }
    alone(|| {
        on_each_message(|| {
            MESSAGES.fetch_add(1, Ordering::Relaxed);
            overfill();
        });
        set_growth_warning(2);
        overfill();
        assert_eq!(MESSAGES.load(Ordering::Relaxed), 1);
    });
}
