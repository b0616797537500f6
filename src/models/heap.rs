//! The page protocol. A thread's cache returns blocks as chains, and a pool returns them as runs.

use std::alloc::Layout;
use std::cell::RefCell;
use std::collections::HashMap;
use std::ptr::NonNull;
use std::rc::Rc;

use loom::cell::UnsafeCell;

use super::{model, spawn};
use crate::DetachedPool;
use crate::runtime::heap::{self, Class, Run};
use crate::runtime::thread::exit_thread;

/// Under loom, a page holds three of these.
const BLOCK: Layout = Layout::new::<[u64; 16]>();

fn class() -> Class {
    Class::of(BLOCK).unwrap()
}

/// For each address, whether it is handed out, in a cell on which loom sees races.
#[derive(Clone, Default)]
struct Ledger(Rc<RefCell<HashMap<NonNull<u8>, UnsafeCell<bool>>>>);

impl Ledger {
    fn set(&self, block: NonNull<u8>, in_use: bool) {
        let mut cells = self.0.borrow_mut();
        let cell = cells.entry(block).or_default();
        // SAFETY: loom has checked the access.
        let was = cell.with_mut(|flag| unsafe { flag.replace(in_use) });
        assert_ne!(was, in_use, "a block was handed out twice");
    }

    fn alloc<const N: usize>(&self) -> [NonNull<u8>; N] {
        std::array::from_fn(|_| {
            // SAFETY: the size is a multiple of the alignment.
            let block = unsafe { heap::alloc(BLOCK, false) };
            self.set(block, true);
            block
        })
    }

    fn free<const N: usize>(&self, blocks: [NonNull<u8>; N]) {
        for block in blocks {
            self.set(block, false);
            // SAFETY: it came from `alloc`, and the ledger shows that it was not freed since.
            unsafe { heap::free(block, BLOCK, heap::Inlining::Least) };
        }
    }

    fn free_elsewhere<const N: usize>(&self, blocks: [NonNull<u8>; N]) -> impl FnOnce() + use<N> {
        self.elsewhere(move |ledger| ledger.free(blocks))
    }

    /// Takes between one and `want` blocks. A page has one window, so they are one run.
    fn take_run(&self, want: usize) -> Run {
        let mut runs = Vec::new();
        heap::take_runs(class(), want, |run| runs.push(run));
        let [run] = runs[..] else {
            panic!("{} runs", runs.len());
        };
        run.blocks(class()).for_each(|block| self.set(block, true));
        run
    }

    fn return_run(&self, run: Run) {
        run.blocks(class()).for_each(|block| self.set(block, false));
        // SAFETY: it came from `take_runs`, and the ledger shows that it was not returned since.
        unsafe { heap::return_runs([run], class()) };
    }

    fn elsewhere<F: FnOnce(Self) + 'static>(&self, work: F) -> impl FnOnce() + use<F> {
        let ledger = self.clone();
        let thread = spawn(move || work(ledger));
        || thread.join().unwrap()
    }

    /// The three blocks of a new page, as a run each. The page is then full, and so unlisted.
    fn fill_a_page(&self) -> [Run; 3] {
        let runs = [(); 3].map(|()| self.take_run(1));
        assert_eq!(heap::pages_in_use(), 1);
        runs
    }
}

fn assert_every_page_is_back() {
    exit_thread();
    assert_eq!(heap::pages_in_use(), 0);
}

#[test]
fn a_chain_may_come_back_while_its_page_is_being_taken_from() {
    model(3, || {
        let ledger = Ledger::default();
        let [first, second] = ledger.alloc();
        let join = ledger.free_elsewhere([first]);
        let more: [_; 3] = ledger.alloc();
        ledger.free(more);
        ledger.free([second]);
        join();
        assert_every_page_is_back();
    });
}

#[test]
fn a_full_page_goes_back_once_whichever_thread_empties_it() {
    model(3, || {
        let ledger = Ledger::default();
        let [a, b, c, next_page] = ledger.alloc();
        let joins = (ledger.free_elsewhere([a]), ledger.free_elsewhere([b, c]));
        joins.0();
        joins.1();
        assert_eq!(heap::pages_in_use(), 1);
        ledger.free([next_page]);
        assert_every_page_is_back();
    });
}

#[test]
fn a_thread_may_end_while_its_blocks_are_being_freed() {
    model(4, || {
        let ledger = Ledger::default();
        let join = ledger.free_elsewhere::<2>(ledger.alloc());
        exit_thread();
        join();
        assert_every_page_is_back();
    });
}

#[test]
fn a_page_whose_thread_has_ended_is_taken_from_or_emptied_but_not_both() {
    model(3, || {
        let ledger = Ledger::default();
        let maker = ledger.clone();
        let left_behind: [_; 1] = spawn(move || maker.alloc()).join().unwrap();
        let join = ledger.free_elsewhere(left_behind);
        ledger.free::<3>(ledger.alloc());
        join();
        assert_every_page_is_back();
    });
}

#[test]
fn two_takers_never_get_the_same_block() {
    model(3, || {
        let ledger = Ledger::default();
        let first = ledger.take_run(1);
        let join = ledger.elsewhere(|ledger| ledger.return_run(ledger.take_run(2)));
        let runs = [ledger.take_run(1), ledger.take_run(4), first];
        runs.into_iter().for_each(|run| ledger.return_run(run));
        join();
        assert_every_page_is_back();
    });
}

#[test]
fn a_run_that_comes_back_to_a_listed_page_may_be_taken_at_once() {
    model(4, || {
        let ledger = Ledger::default();
        let (kept, returned) = (ledger.take_run(1), ledger.take_run(1));
        let join = ledger.elsewhere(move |ledger| ledger.return_run(returned));
        // It takes the page's last free block, and so unlists it unless the other is back.
        let taken = ledger.take_run(4);
        join();
        if taken.len() == 1 {
            let again = ledger.take_run(4);
            assert_eq!((again.base, again.mask), (returned.base, returned.mask));
            ledger.return_run(again);
        }
        ledger.return_run(taken);
        ledger.return_run(kept);
        assert_every_page_is_back();
    });
}

#[test]
fn a_page_may_be_emptied_while_it_is_being_taken_from() {
    model(4, || {
        let ledger = Ledger::default();
        let last = ledger.take_run(1);
        let join = ledger.elsewhere(move |ledger| ledger.return_run(last));
        let taken = ledger.take_run(4);
        join();
        assert_eq!(heap::pages_in_use(), 1);
        ledger.return_run(taken);
        assert_every_page_is_back();
    });
}

#[test]
fn a_full_page_is_listed_once_when_a_run_and_a_chain_come_back_together() {
    model(3, || {
        let ledger = Ledger::default();
        let [kept, as_run, as_chain] = ledger.fill_a_page();
        let join = ledger.free_elsewhere([as_chain.blocks(class()).next().unwrap()]);
        ledger.return_run(as_run);
        join();
        let both = ledger.take_run(4);
        assert_eq!(
            (both.base, both.mask),
            (kept.base, as_run.mask | as_chain.mask)
        );
        ledger.return_run(both);
        ledger.return_run(kept);
        assert_every_page_is_back();
    });
}

#[test]
fn a_page_may_be_listed_taken_from_and_emptied_by_three_threads() {
    model(2, || {
        let ledger = Ledger::default();
        let [a, b, c] = ledger.fill_a_page();
        let join_runs = ledger.elsewhere(move |ledger| {
            ledger.return_run(a);
            ledger.return_run(b);
        });
        let join_chain = ledger.free_elsewhere([c.blocks(class()).next().unwrap()]);
        ledger.return_run(ledger.take_run(2));
        join_runs();
        join_chain();
        assert_every_page_is_back();
    });
}

#[test]
fn a_drain_clears_its_own_escape_bits_and_not_a_neighbours() {
    /// A pool whose next object goes in a run.
    fn pool_with_runs() -> DetachedPool {
        let pool = DetachedPool::new();
        (0..9).for_each(|_| _ = pool.alloc(0_u8));
        pool
    }
    model(3, || {
        let (first, second) = (pool_with_runs(), pool_with_runs());
        let early = first.alloc([1_u64; 15]).retain();
        let neighbour = second.alloc([2_u64; 15]);
        let distance = neighbour.as_ptr().addr().abs_diff(early.as_ptr().addr());
        assert_eq!(distance, BLOCK.size(), "their marks must share a word");

        let drainer = spawn(move || first.drain());
        let late = neighbour.retain();
        drainer.join().unwrap();
        second.drain();
        // A drain that missed a mark would have left the pool's count.
        assert_eq!((early.retain_count(), late.retain_count()), (1, 1));
        drop((early, late));
        assert_every_page_is_back();
    });
}
