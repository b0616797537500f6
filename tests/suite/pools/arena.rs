//! What every pool can make: values that borrow, slices from iterators, and strings that grow.

use std::cell::Cell;
use std::fmt::{self, Write};
use std::iter;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use autorelease::{Object, Pooled, Retained, Slot, set_growth_warning};

use super::Hint;
use crate::common::logger::{logged_during, on_each_message};
use crate::common::{Drops, alone, on_drop, panic_message, quiet_panic};

/// Lengths of `u64` slices either side of a size class's end, the largest class's, and a page's.
const LENS: [usize; 9] = [0, 1, 2, 15, 16, 100, 1_023, 1_024, 9_000];

#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(align(64))]
struct Line(u8);

struct Node<'p> {
    name: &'p str,
    parent: Cell<Option<Pooled<'p, Node<'p>>>>,
    child: Option<Pooled<'p, Node<'p>>>,
}

on_every_pool! {
    #[test]
    fn borrowing_nodes_link_both_ways() {
        let names = Vec::from_iter((0..3_000).map(|n| n.to_string()));
        at_every_age!(pool => {
            let mut child = None::<Pooled<'_, Node<'_>>>;
            for name in &names {
                let node = pool.alloc_borrowing(Node { name, parent: Cell::new(None), child });
                child.inspect(|child| child.parent.set(Some(node)));
                child = Some(node);
            }
            let leaf = iter::successors(child, |node| node.child).last();
            let upwards = iter::successors(leaf, |node| node.parent.get());
            assert!(upwards.map(|node| node.name).eq(&names));
        });
    }

    #[test]
    fn a_value_that_borrows_from_outside_can_be_retained_past_the_drain() {
        let (counter, mut kept) = (Cell::new(0), Vec::new());
        at_every_age!(pool => { kept.push(pool.alloc_borrowing(Cell::new(&counter)).retain()) });
        for object in kept {
            object.get().update(|count| count + object.retain_count());
        }
        assert_eq!(counter.get(), 3);
    }

    #[test]
    fn a_borrowed_value_may_die_before_the_pool() {
        let pool = Pool::new();
        for round in 0..100 {
            let mut text = round.to_string();
            assert_eq!(pool.alloc_iter([&text])[0].parse(), Ok(round));
            assert_eq!(pool.alloc_borrowing(&mut text).parse(), Ok(round));
        }
        assert_eq!(pool.len(), 200);
    }

    #[test]
    fn empty_large_and_over_aligned_values_are_aligned_objects() {
        fn check<T: PartialEq + fmt::Debug + ?Sized>(object: Pooled<'_, T>, value: &T) {
            assert_eq!((&*object, object.retain().retain_count()), (value, 2));
            assert_eq!(std::ptr::from_ref::<T>(&object).addr() % align_of_val(value), 0);
        }
        at_every_age!(pool => {
            for hint in Hint::ALL {
                check(pool.alloc_borrowing(()), &());
                check(pool.alloc_borrowing(7_u128), &7);
                check(pool.alloc_borrowing(Line(1)), &Line(1));
                check(pool.alloc_borrowing([2_u8; 9_000]), &[2; 9_000]);
                check(pool.alloc_iter(hint.of([(); 5].into_iter())), &[(); 5][..]);
                check(pool.alloc_iter(hint.of([3_u128; 5].into_iter())), &[3; 5][..]);
                check(pool.alloc_iter(hint.of([Line(4); 5].into_iter())), &[Line(4); 5][..]);
                check(pool.alloc_iter(hint.of(iter::empty::<Line>())), &[][..]);
            }
        });
    }

    #[test]
    fn alloc_iter_makes_one_object_of_all_the_items_whatever_the_hint() {
        let mut kept = Vec::new();
        at_every_age!(pool => {
            for (hint, len) in Hint::ALL.into_iter().flat_map(|hint| LENS.map(|len| (hint, len))) {
                let before = pool.len();
                let items = pool.alloc_iter(hint.of((0..len).map(|n| n as u64)));
                assert_eq!(pool.len(), before + 1, "{hint:?} of {len}");
                kept.push((len as u64, items.retain()));
            }
        });
        for (len, items) in kept {
            assert!(items.iter().copied().eq(0..len) && items.retain_count() == 1);
        }
    }

    #[test]
    fn alloc_iter_stops_at_the_first_none() {
        at_every_age!(pool => {
            for hint in Hint::ALL {
                let mut outcomes = [Some(1), Some(2), Some(3), None, Some(5)].into_iter();
                struct Unfused<'a>(&'a mut dyn Iterator<Item = Option<u8>>);
                impl Iterator for Unfused<'_> {
                    type Item = u8;

                    fn next(&mut self) -> Option<u8> {
                        self.0.next()?
                    }
                }
                impl ExactSizeIterator for Unfused<'_> {
                    fn len(&self) -> usize {
                        3
                    }
                }
                assert_eq!(*pool.alloc_iter(hint.of(Unfused(&mut outcomes))), [1, 2, 3], "{hint:?}");
            }
        });
    }

    #[test]
    fn an_iterator_may_use_the_pool_in_every_way() {
        let slot = Slot::new(Retained::new(7));
        at_every_age!(pool => {
            slot.get(pool);
            for (outer, inner) in Hint::ALL.into_iter().flat_map(|a| Hint::ALL.map(|b| (a, b))) {
                let before = pool.len();
                let rows = pool.alloc_iter(outer.of((0..5_usize).map(|n| {
                    let mut label = pool.string();
                    write!(label, "row {}", pool.alloc(n.to_string())).unwrap();
                    assert_eq!(*slot.get(pool), 7);
                    (pool.alloc_iter(inner.of(0..n)), label.finish())
                })));
                assert_eq!((rows.len(), pool.len() - before), (5, 16), "{outer:?}, {inner:?}");
                for (n, (cells, label)) in rows.iter().enumerate() {
                    assert!(cells.iter().copied().eq(0..n) && **label == format!("row {n}"));
                }
            }
        });
    }

    #[test]
    fn an_iterator_that_panics_adds_nothing() {
        at_every_age!(pool => {
            let (earlier, before) = (pool.alloc_str("earlier"), pool.len());
            for (hint, len) in Hint::ALL.into_iter().flat_map(|hint| [(hint, 4), (hint, 2_000)]) {
                let items = (0..len).map(|n| if n == len - 1 { quiet_panic("last") } else { n });
                assert_eq!(panic_message(|| _ = pool.alloc_iter(hint.of(items))), "last");
            }
            assert_eq!((&*earlier, pool.len()), ("earlier", before));
        });
    }

    #[test]
    fn a_string_takes_text_in_every_way_and_becomes_an_object() {
        at_every_age!(pool => {
            let before = pool.len();
            let mut text = pool.string();
            assert_eq!((&*text, &*pool.string().finish()), ("", ""));
            text.push('a');
            text.push('é');
            text.push_str("🦀");
            text.extend(['b', 'ü']);
            text.extend(["c", "", "d"]);
            write!(text, "{:>3}", 7).unwrap();
            assert_eq!(format!("{text} {text:?}"), "aé🦀bücd  7 \"aé🦀bücd  7\"");
            assert_eq!(pool.len(), before + 1, "an open string is no object");
            assert_eq!((&*text.finish(), pool.len()), ("aé🦀bücd  7", before + 2));
        });
    }

    #[test]
    fn open_strings_grow_side_by_side_to_any_length() {
        let mut kept = Vec::new();
        at_every_age!(pool => {
            let mut texts = ["a", "bc", "def"].map(|piece| (piece, pool.string(), String::new()));
            for round in 0..400 {
                for (piece, text, expected) in &mut texts {
                    let more = piece.repeat(round);
                    text.push_str(&more);
                    expected.push_str(&more);
                }
                let (mut passing, expected) = (pool.string(), "g".repeat(round * 23));
                passing.push_str(&expected);
                if round % 2 == 0 {
                    kept.push((passing.finish().retain(), expected));
                }
            }
            kept.extend(texts.map(|(_, text, expected)| (text.finish().retain(), expected)));
        });
        assert!(kept.iter().all(|(text, expected)| **text == **expected && text.retain_count() == 1));
    }

    #[test]
    fn a_display_impl_may_use_the_pool_that_it_is_formatted_into() {
        struct Nested<'p>(&'p Pool, usize);
        impl fmt::Display for Nested<'_> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                let Some(depth) = self.1.checked_sub(1) else { return f.write_str("x") };
                let (inner, mut text) = (Nested(self.0, depth), self.0.string());
                write!(text, "({inner}")?;
                write!(f, "{}{})", text.finish(), self.0.alloc_fmt(format_args!("{inner}")))
            }
        }
        let expected = (0..8).fold(String::from("x"), |inner, _| format!("({inner}{inner})"));
        at_every_age!(pool => {
            assert_eq!(*pool.alloc_fmt(format_args!("{}", Nested(pool, 8))), *expected);
        });
    }

    #[test]
    fn len_counts_each_object_once_across_windows_and_pages() {
        let (mut pool, mut kept) = (Pool::new(), Vec::new());
        for len in [5, 200, 20_000, 3, 700] {
            for n in 0..len {
                assert_eq!(pool.len(), n);
                match n % 5 {
                    0 => _ = pool.alloc(n),
                    1 => _ = pool.alloc(String::new()),
                    2 => _ = pool.alloc_slice_copy(&[0_u8; 300][..n % 300]),
                    3 => _ = pool.add(Retained::new(n)),
                    _ => kept.push(pool.alloc(n).retain()),
                }
            }
            pool.clear();
            assert!(pool.is_empty());
        }
    }

    #[test]
    fn destructors_run_newest_first_among_objects_that_have_none() {
        let mut pool = Pool::new();
        for len in [3, 70, 5_000, 70] {
            let drops = Drops::new();
            for id in 0..len {
                pool.alloc(id);
                match id % 3 {
                    0 => _ = pool.alloc(drops.probe(id)),
                    1 => _ = pool.alloc((drops.probe(id), [0_u8; 100])),
                    _ => _ = pool.add(Retained::new(drops.probe(id))),
                }
            }
            pool.clear();
            assert!(drops.ids().into_iter().eq((0..len).rev()));
        }
    }

    #[test]
    fn the_growth_warning_is_exact_with_runs() {
        let ways: [fn(&Pool, usize); 5] = [
            |pool, n| _ = pool.alloc(n),
            |pool, _| _ = pool.alloc(String::new()),
            |pool, n| _ = pool.alloc_str(&"x".repeat(n % 200)),
            |pool, n| _ = pool.alloc_iter(Hint::ALL[n % 5].of(0..4_u32)),
            |pool, _| _ = pool.string().finish(),
        ];
        let mixed: fn(&Pool, usize) = |pool, n| match n % 3 {
            0 => _ = pool.alloc(n),
            1 => _ = pool.alloc(String::new()),
            _ => _ = pool.alloc([n; 9]),
        };
        alone(|| {
            for threshold in [5_000, 0, 9, 10, 64, 1_000] {
                set_growth_warning(threshold);
                for (index, way) in ways.into_iter().chain([mixed]).enumerate() {
                    let mut pool = Pool::new();
                    let adding = |pool: &Pool, len| logged_during(|| (0..len).for_each(|n| way(pool, n))).len();
                    let before_clear = adding(&pool, threshold);
                    pool.clear();
                    let warnings = [before_clear, adding(&pool, threshold), adding(&pool, 1), adding(&pool, 200)];
                    assert_eq!(warnings, [0, 0, 1, 0], "way {index} at {threshold}");
                    assert_eq!(pool.len(), threshold + 201);
                }
            }
        });
    }

    #[test]
    fn a_logger_may_use_the_pool_that_it_is_told_about() {
        thread_local!(static POOL: Cell<Option<&'static Pool>> = const { Cell::new(None) });
        static CALLS: AtomicUsize = AtomicUsize::new(0);
        alone(|| {
            on_each_message(|| {
                CALLS.fetch_add(1, Relaxed);
                let pool = POOL.get().unwrap();
                let mut text = pool.string();
                (0..100).for_each(|n| write!(text, "{}", pool.alloc(n.to_string())).unwrap());
                assert_eq!(pool.alloc_iter(text.finish().bytes()).len(), 190);
            });
            // The warning falls on each kind of call in turn, before and after the pool has runs.
            for threshold in (0..3).chain(30..33) {
                set_growth_warning(threshold);
                let pool = Pool::new();
                // SAFETY: the logger is called only from the allocs below.
                POOL.set(Some(unsafe { &*std::ptr::from_ref(&pool) }));
                let made = Vec::from_iter((0..20).map(|n| {
                    let mut text = pool.string();
                    write!(text, "{n}").unwrap();
                    (pool.alloc(n.to_string()), pool.alloc_iter([n; 3]), text.finish())
                }));
                for (n, (owned, items, text)) in made.into_iter().enumerate() {
                    assert_eq!((owned.parse(), &*items, text.parse()), (Ok(n), &[n; 3][..], Ok(n)));
                }
                assert_eq!((CALLS.swap(0, Relaxed), pool.len()), (1, 60 + 102));
            }
        });
    }
}

#[test]
fn a_wrong_hint_causes_no_warning_when_destructors_autorelease() {
    alone(|| {
        set_growth_warning(4);
        let warnings = logged_during(|| {
            let pool = autorelease::AutoreleasePool::new();
            pool.alloc(on_drop(|| drop(Retained::new(0).autorelease())));
            pool.alloc_iter(Hint::Long.of(0..2_u8));
        });
        assert_eq!(warnings, [""; 0]);
    });
}

#[test]
fn an_autoreleased_handle_converts_to_a_retained_one() {
    let kept: Retained<String> =
        autorelease::with_pool(|| Retained::new(String::from("a")).autorelease().into());
    assert_eq!((kept.as_str(), kept.retain_count()), ("a", 1));
}
