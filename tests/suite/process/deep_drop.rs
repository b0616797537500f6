//! Chains of any length drop in a bounded part of the caller's stack.
#![cfg(any(
    all(any(unix, windows), target_arch = "x86_64"),
    all(unix, target_arch = "aarch64"),
    all(target_os = "linux", target_arch = "x86")
))]

use std::any::Any;
use std::cell::Cell;
use std::hint::black_box;

use autorelease::{AutoreleasePool, Object, Retained, unsize, with_pool};
use corosensei::stack::DefaultStack;
use corosensei::{Coroutine, Yielder};

use crate::common::exit::{TURNS, at_exit, take_turn};
use crate::common::{Drops, on_drop, on_small_stack, panic_message, quiet_panic, scaled};

const LONG: usize = scaled(100_000, 2_000);

/// Its fields drop in this order, so `value` goes on the way down.
pub struct Link<T> {
    _value: T,
    _next: Option<Retained<Link<T>>>,
}

/// `value` is given each link's distance from the head.
pub fn chain<T>(len: usize, mut value: impl FnMut(usize) -> T) -> Option<Retained<Link<T>>> {
    (0..len).rev().fold(None, |_next, depth| {
        let _value = value(depth);
        Some(Retained::new(Link { _value, _next }))
    })
}

pub fn counted(dropped: &Cell<usize>) -> impl Sized {
    on_drop(|| dropped.update(|dropped| dropped + 1))
}

fn drop_a_long_chain() {
    let dropped = Cell::new(0);
    drop(chain(LONG, |_| counted(&dropped)));
    assert_eq!(dropped.get(), LONG);
}

#[test]
fn a_chain_of_a_million_drops_on_a_small_stack() {
    on_small_stack(|| {
        let (len, dropped) = (scaled(1_000_000, 2_000), Cell::new(0));
        drop(chain(len, |_| counted(&dropped)));
        assert_eq!(dropped.get(), len);
    });
}

#[test]
fn drops_nest_as_they_are_written_however_deep() {
    on_small_stack(|| {
        let drops = Drops::new();
        let len = LONG as u32;
        let mut head = unsize!(Retained::new(()) => dyn Any);
        for depth in (0..len).rev() {
            let node = (drops.probe(depth), head, drops.probe(2 * len - 1 - depth));
            head = unsize!(Retained::new(node) => dyn Any);
        }
        drop(head);
        assert!(drops.ids().into_iter().eq(0..2 * len));
        assert!(
            drops
                .threads()
                .iter()
                .all(|&id| id == std::thread::current().id())
        );
    });
}

#[test]
fn chains_through_slices_boxes_and_weakly_held_links_drop() {
    struct Slice(#[expect(dead_code, reason = "only dropped")] Retained<[Slice]>);
    struct Boxed(#[expect(dead_code, reason = "only dropped")] Option<Box<Retained<Boxed>>>);
    on_small_stack(|| {
        drop((0..LONG).fold(Slice(Retained::from([])), |next, _| {
            Slice(Retained::from([next]))
        }));

        let mut weaks = Vec::new();
        drop((0..LONG).fold(Boxed(None), |next, _| {
            let next = Retained::new(next);
            weaks.push(Retained::downgrade(&next));
            Boxed(Some(Box::new(next)))
        }));
        assert!(weaks.iter().all(|weak| weak.upgrade().is_none()));
    });
}

#[test]
fn a_drain_drops_a_long_chain() {
    on_small_stack(|| {
        let drops = Drops::new();
        with_pool(|| drop(chain(LONG, |_| drops.probe(0)).unwrap().autorelease()));
        assert_eq!(drops.ids().len(), LONG);
    });
}

#[test]
fn pools_that_destructors_open_nest_to_any_depth() {
    struct Nested(usize, Drops);
    impl Drop for Nested {
        fn drop(&mut self) {
            match self.0 {
                0 => drop(self.1.probe(0)),
                left => _ = AutoreleasePool::new().alloc(Nested(left - 1, self.1.clone())),
            }
        }
    }
    on_small_stack(|| {
        let drops = Drops::new();
        drop(Nested(LONG / 5, drops.clone()));
        assert_eq!(drops.ids(), [0]);
    });
}

#[test]
fn a_node_with_many_children_drops_at_every_depth_around_a_windows_edge() {
    on_small_stack(|| {
        // Every link is wide, so one of them is at the edge whatever a link's frames take.
        let (len, width, dropped) = (scaled(1_000, 300), 200, Cell::new(0));
        let leaves = |_| Vec::from_iter((0..width).map(|_| Retained::new(counted(&dropped))));
        drop(chain(len, leaves));
        assert_eq!(dropped.get(), len * width);
    });
}

#[test]
fn a_destructor_deep_in_a_chain_may_drop_a_chain_that_borrows_its_locals() {
    on_small_stack(|| {
        drop(chain(scaled(10_000, 500), |depth| {
            on_drop(move || {
                let (len, local) = (if depth % 250 == 0 { 1_000 } else { 2 }, Cell::new(0));
                drop(chain(len, |_| counted(&local)));
                assert_eq!(local.get(), len, "no drop is put off past what it borrows");
            })
        }));
    });
}

#[test]
fn a_destructor_past_the_callers_share_has_room_for_large_locals() {
    #[inline(never)]
    fn use_stack() {
        black_box(&mut [0_u8; 256 << 10]);
    }
    on_small_stack(|| {
        let hungry = |depth| depth >= 1_000 && depth % 50 == 0;
        drop(chain(LONG, |depth| {
            hungry(depth).then(|| on_drop(use_stack))
        }));
    });
}

#[test]
fn a_panic_at_any_depth_drops_the_rest_and_reaches_the_caller() {
    on_small_stack(|| {
        let len = LONG / 5;
        for at in [0, 10, len / 2, len - 1] {
            let dropped = Cell::new(0);
            let bomb = |depth| (depth == at).then(|| on_drop(|| quiet_panic("deep")));
            let head = chain(len, |depth| (bomb(depth), counted(&dropped)));
            assert_eq!(panic_message(|| drop(head)), "deep");
            assert_eq!(dropped.get(), len);
        }
        drop_a_long_chain();
    });
}

#[test]
fn a_long_chain_drops_in_a_thread_local_destructor() {
    for turn in TURNS {
        let drops = Drops::new();
        let probe = drops.probe(1);
        on_small_stack(move || {
            take_turn(turn);
            drop_a_long_chain();
            at_exit(|| {
                drop_a_long_chain();
                drop(probe);
            });
        });
        assert_eq!(drops.ids(), [1]);
    }
}

/// Takes `mib` MiB of stack.
#[inline(never)]
fn recurse(mib: usize) {
    let mut frame = std::mem::MaybeUninit::<[u8; 1 << 20]>::uninit();
    black_box(&mut frame);
    if mib > 1 {
        recurse(mib - 1);
    }
    black_box(&mut frame);
}

/// Drops a chain whose last destructor takes 40 MiB of stack.
pub fn drop_a_chain_with_a_hungry_end() {
    let finished = Cell::new(false);
    let hungry = || {
        recurse(40);
        finished.set(true);
    };
    drop(chain(2_000, |depth| {
        (depth == 1_999).then(|| on_drop(hungry))
    }));
    assert!(finished.get());
}

#[test]
fn a_destructor_that_fits_a_large_thread_fits_at_the_end_of_a_chain() {
    let builder = std::thread::Builder::new().stack_size(64 << 20);
    let thread = builder.spawn(drop_a_chain_with_a_hungry_end);
    thread.unwrap().join().unwrap();
}

// Coroutines.

type Task = Coroutine<(), (), ()>;

fn task(work: impl FnOnce(&Yielder<(), ()>) + 'static) -> Task {
    let stack = DefaultStack::new(scaled(64 << 10, 1 << 20)).unwrap();
    Coroutine::with_stack(stack, |yielder, ()| work(yielder))
}

fn take_turns(tasks: impl IntoIterator<Item = Task>) {
    let mut tasks = Vec::from_iter(tasks);
    while !tasks.is_empty() {
        tasks.retain_mut(|task| task.resume(()).as_yield().is_some());
    }
}

/// Drops a chain in which every `period`th destructor yields.
fn yielding_drop(len: usize, period: usize) -> Task {
    task(move |yielder| {
        let dropped = Cell::new(0);
        let pause = |depth| (depth % period == 0).then(|| on_drop(|| yielder.suspend(())));
        drop(chain(len, |depth| (pause(depth), counted(&dropped))));
        assert_eq!(dropped.get(), len);
    })
}

#[test]
fn a_long_chain_drops_on_a_coroutines_stack() {
    take_turns([task(|_| drop_a_long_chain())]);
}

#[test]
fn a_destructor_may_run_a_coroutine_that_drops_a_long_chain() {
    on_small_stack(|| {
        let nested = || on_drop(|| take_turns([task(|_| drop_a_long_chain())]));
        drop(chain(1_000, |depth| (depth % 999 == 0).then(nested)));
    });
}

#[test]
fn a_thread_drops_a_long_chain_while_a_coroutine_is_suspended_in_a_destructor() {
    on_small_stack(|| {
        let mut suspended = yielding_drop(2_000, 1_000);
        while suspended.resume(()).as_yield().is_some() {
            drop_a_long_chain();
        }
        drop_a_long_chain();
    });
}

#[test]
fn coroutines_interleave_their_drops_and_end_in_any_order() {
    on_small_stack(|| {
        for lens in [[1, 2, 3], [3, 2, 1], [2, 1, 3], [2, 3, 1]] {
            take_turns(lens.map(|len| yielding_drop(len * LONG / 10, LONG / 100)));
        }
        drop_a_long_chain();
    });
}

#[test]
fn coroutines_drop_long_chains_whose_every_destructor_yields() {
    crate::common::alone(|| take_turns([yielding_drop(LONG, 1), yielding_drop(LONG, 1)]));
}

#[test]
fn a_coroutines_drop_stays_bounded_while_other_coroutines_start_and_end_theirs() {
    crate::common::alone(|| {
        let mut long = yielding_drop(LONG / 20, 1);
        while long.resume(()).as_yield().is_some() {
            take_turns([yielding_drop(1, 1), yielding_drop(1, 1)]);
        }
    });
}

#[test]
fn a_coroutine_dropped_in_the_middle_of_a_chain_drops_the_rest() {
    let drops = Drops::new();
    let inside = drops.clone();
    let mut suspended = task(move |yielder| {
        let pause = |depth| (depth == LONG / 2).then(|| on_drop(|| yielder.suspend(())));
        drop(chain(LONG, |depth| (pause(depth), inside.probe(0))));
    });
    suspended.resume(());
    assert_eq!(drops.ids().len(), LONG / 2);
    drop(suspended);
    assert_eq!(drops.ids().len(), LONG);
    drop_a_long_chain();
}

#[test]
fn pools_on_interleaved_coroutines_each_drain_their_own_objects() {
    let drops = Drops::new();
    take_turns([1, 2, 3].map(|id| {
        let drops = drops.clone();
        task(move |yielder| {
            let pool = AutoreleasePool::new();
            let lent = pool.alloc(drops.probe(id));
            yielder.suspend(());
            assert!(drops.ids().into_iter().eq(1..lent.id));
        })
    }));
    assert_eq!(drops.ids(), [1, 2, 3]);
}
