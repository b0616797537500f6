//! `ThinRetained`: a header and a slice behind one word.

use std::cell::Cell;
use std::fmt::Debug;
use std::hash::{BuildHasher, RandomState};
use std::{iter, ptr};

use autorelease::{
    AutoreleasePool, DetachedPool, HeaderSlice, Object, Reclaimer, Retained, Slot, ThinRetained,
    with_pool,
};
use proptest::prelude::*;

use crate::common::{
    Drops, Probe, on_drop, on_small_stack, on_thread, panic_message, proptest_config, quiet_panic,
    scaled,
};

/// The header is probe 0, and the items are probes 1 and 2.
fn probes(drops: &Drops) -> ThinRetained<Probe, Probe> {
    ThinRetained::new(drops.probe(0), [1, 2].map(|id| drops.probe(id)))
}

/// An iterator that says it has exactly this many items.
struct Claiming<I>(usize, I);

impl<I: Iterator> Iterator for Claiming<I> {
    type Item = I::Item;

    fn next(&mut self) -> Option<I::Item> {
        self.1.next()
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.0, Some(self.0))
    }
}

#[test]
fn from_slice_copies_items_of_any_size_and_number() {
    fn check<T: Copy + Debug + PartialEq>(item: impl Fn(usize) -> T) {
        for len in (0..70).chain([1_000, 9_000]) {
            let (drops, items) = (Drops::new(), Vec::from_iter((0..len).map(&item)));
            let thin = ThinRetained::from_slice(drops.probe(0), &items);
            assert_eq!((thin.items(), thin.retain_count()), (&items[..], 1));
            drop(thin);
            assert_eq!(drops.ids(), [0]);
        }
    }
    check(|_| ());
    check(|index| index as u8);
    check(|index| (index as u8, index as u128));
    check(|index| &["a", "borrowed", "word"][index % 3]);
}

#[test]
fn the_last_release_drops_the_header_and_then_the_items() {
    let drops = Drops::new();
    let first = probes(&drops);
    let second = first.clone();
    assert!(ThinRetained::ptr_eq(&first, &second));
    assert!(!ThinRetained::ptr_eq(&first, &probes(&Drops::new())));
    assert_eq!(first.retain_count(), 2);
    ThinRetained::release(first);
    assert_eq!((second.retain_count(), drops.ids()), (1, vec![]));
    on_thread(|| drop(second));
    assert_eq!(drops.ids(), [0, 1, 2]);
}

#[test]
fn a_wrong_or_missing_length_gives_the_same_object() {
    for (len, claim) in (0..4).flat_map(|len| (0..6).map(move |claim| (len, claim))) {
        let drops = Drops::new();
        let items = (1..=len).map(|id| drops.probe(id));
        let thin = match claim {
            5 => ThinRetained::new(drops.probe(0), items.filter(|_| true)),
            _ => ThinRetained::new(drops.probe(0), Claiming(claim, items)),
        };
        assert!(thin.items().iter().map(|item| item.id).eq(1..=len));
        assert_eq!((thin.header().id, drops.ids()), (0, vec![]));
        drop(thin);
        assert_eq!(drops.ids(), Vec::from_iter(0..=len));
    }
}

#[test]
fn a_panic_while_filling_drops_everything_once() {
    for claim in 0..5 {
        let drops = Drops::new();
        let items = (1..).map(|id| match id {
            3 => quiet_panic("next"),
            _ => drops.probe(id),
        });
        let make = || drop(ThinRetained::new(drops.probe(0), Claiming(claim, items)));
        assert_eq!(panic_message(make), "next");
        assert_eq!(drops.ids(), [1, 2, 0]);
    }
}

#[test]
fn a_panic_in_the_iterators_destructor_drops_everything_once() {
    for claim in 1..4 {
        let drops = &Drops::new();
        let bomb = on_drop(|| quiet_panic("drop"));
        let items = (1..3).map(move |id| (&bomb, drops.probe(id)).1);
        let make = || drop(ThinRetained::new(drops.probe(0), Claiming(claim, items)));
        assert_eq!(panic_message(make), "drop");
        assert_eq!(drops.ids(), [1, 2, 0]);
    }
}

#[test]
fn a_panic_in_the_headers_destructor_still_drops_the_items() {
    let drops = Drops::new();
    let thin = ThinRetained::new(on_drop(|| quiet_panic("header")), [drops.probe(1)]);
    assert_eq!(panic_message(|| drop(thin)), "header");
    assert_eq!(drops.ids(), [1]);
}

#[test]
fn a_length_that_cannot_fit_is_refused() {
    let most = isize::MAX as usize / 8;
    for len in [usize::MAX, usize::MAX / 8 + 1, most, most - 1, most - 2] {
        let drops = Drops::new();
        let make = || {
            drop(ThinRetained::new(
                drops.probe(0),
                iter::repeat_n(0_u64, len),
            ))
        };
        assert!(panic_message(make).contains("capacity overflow"));
        assert_eq!(drops.ids(), [0]);
    }
}

/// The suite's allocator checks that each block is freed with the layout it was made with.
#[test]
fn any_size_and_alignment_works() {
    #[derive(Clone, Copy, Debug, PartialEq)]
    #[repr(align(256))]
    struct Aligned<T>(T);

    fn check<H: Copy + Debug + PartialEq, T: Copy + Debug + PartialEq>(header: H, item: T) {
        for len in [0, 1, 2, 3, 7, 100, 5000] {
            let thin = ThinRetained::new(header, iter::repeat_n(item, len));
            assert!(ptr::from_ref(thin.header()).is_aligned());
            assert!(thin.items().as_ptr().is_aligned());
            assert_eq!((*thin.header(), thin.items()), (header, &*vec![item; len]));
            // A weak handle that outlives the value frees the block by the saved layout.
            let weak = Retained::downgrade(&Retained::<HeaderSlice<H, T>>::from(thin.clone()));
            drop(thin);
            assert!(weak.upgrade().is_none());
        }
    }
    fn with_each_item<H: Copy + Debug + PartialEq>(header: H) {
        check(header, ());
        check(header, 1_u8);
        check(header, [2_u16; 3]);
        check(header, 3_u128);
        check(header, Aligned(()));
        check(header, Aligned(4_u8));
    }
    with_each_item(());
    with_each_item(5_u8);
    with_each_item([6_u8; 9]);
    with_each_item(Aligned(()));
    with_each_item(Aligned(7_u8));
}

#[test]
fn a_deep_tree_drops_on_a_small_stack() {
    struct Node<H>(#[expect(dead_code, reason = "it is only dropped")] ThinRetained<H, Node<H>>);

    on_small_stack(|| {
        let (depth, dropped) = (scaled(100_000, 2_000), Cell::new(0));
        let header = || on_drop(|| dropped.update(|dropped| dropped + 1));
        let leaf = || Node(ThinRetained::new(header(), []));
        let tree = || {
            (0..depth).fold(leaf(), |below, _| {
                Node(ThinRetained::new(header(), [leaf(), below]))
            })
        };
        drop(tree());
        assert_eq!(dropped.take(), 2 * depth + 1);
    });
}

#[test]
fn every_kind_of_pool_releases_it_at_the_drain() {
    // Its reclaimer would end biasing for the other tests.
    crate::common::alone(|| {
        let drops = Drops::new();
        let with_destructor = probes(&drops);
        let without = ThinRetained::new(1_u8, [2_u16, 3]);
        let counts = || [with_destructor.retain_count(), without.retain_count()];

        let kept = AutoreleasePool::scope(|pool| {
            assert_eq!(pool.add(without.clone()).items(), [2, 3]);
            let pooled = pool.add(with_destructor.clone());
            assert_eq!((pooled.header().id, counts()), (0, [2, 2]));
            pooled.retain()
        });
        assert!(ThinRetained::ptr_eq(&kept, &with_destructor));
        drop(kept);
        assert_eq!(counts(), [1, 1]);

        with_pool(|| {
            assert_eq!(without.clone().autorelease().items, [2, 3]);
            with_destructor.clone().autorelease();
            assert_eq!(counts(), [2, 2]);
        });
        assert_eq!(counts(), [1, 1]);

        let reclaimer = Reclaimer::spawn().unwrap();
        let pool = reclaimer.pool(2);
        assert_eq!(pool.try_add(without.clone()).unwrap().header, 1);
        pool.try_add(with_destructor.clone()).unwrap();
        assert_eq!(counts(), [2, 2]);
        pool.drain();

        let pool = DetachedPool::new();
        pool.add(without);
        pool.add(with_destructor);
        assert!(drops.ids().is_empty());
        on_thread(|| drop(pool));
        assert_eq!(drops.ids(), [0, 1, 2]);
    });
}

#[test]
fn the_wide_form_is_the_same_object() {
    let thin = ThinRetained::new('h', 0..3);
    let slot = Slot::<HeaderSlice<char, u8>>::new(Retained::from(thin.clone()));
    let mut wide = slot.load();
    assert!(ptr::eq(&*wide, &*thin));
    assert_eq!(thin.retain_count(), 3);
    Retained::make_mut(&mut wide).items[0] = 9;
    assert_eq!(ThinRetained::from(wide).items(), [9, 1, 2]);
    assert_eq!(thin.items(), [0, 1, 2]);
}

#[test]
fn only_a_unique_object_is_written_in_place() {
    let mut thin = ThinRetained::new(0, [1, 2]);
    let address = thin.items().as_ptr();
    ThinRetained::get_mut(&mut thin).unwrap().header = 5;
    assert_eq!(ThinRetained::make_mut(&mut thin).items.as_ptr(), address);

    let weak = Retained::<HeaderSlice<_, _>>::downgrade(&thin.clone().into());
    assert!(ThinRetained::get_mut(&mut thin).is_none());
    let other = weak.upgrade().unwrap();
    drop(weak);
    assert!(ThinRetained::get_mut(&mut thin).is_none());
    ThinRetained::make_mut(&mut thin).items[0] = 7;
    assert_eq!((thin.header, thin.items()), (5, &[7, 2][..]));
    assert_eq!(other.items(), [1, 2]);
}

#[test]
fn debug_shows_the_header_and_the_items() {
    let text = format!("{:?}", ThinRetained::<u8, u8>::default());
    assert_eq!(text, "HeaderSlice { header: 0, items: [] }");
}

fn parts() -> impl Strategy<Value = (u8, Vec<u8>)> {
    (0..2_u8, prop::collection::vec(0..3_u8, 0..4))
}

proptest! {
    #![proptest_config(proptest_config(128))]

    #[test]
    fn it_compares_and_hashes_as_a_pair(left in parts(), right in parts()) {
        let [a, b] = [left.clone(), right.clone()].map(|(header, items)| ThinRetained::new(header, items));
        prop_assert_eq!(a == b, left == right);
        prop_assert_eq!(a.cmp(&b), left.cmp(&right));
        prop_assert_eq!(a.partial_cmp(&b), left.partial_cmp(&right));
        let hasher = RandomState::new();
        prop_assert_eq!(hasher.hash_one(a), hasher.hash_one(left));
    }
}
