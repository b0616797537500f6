use std::alloc::Layout;
use std::cell::RefCell;
use std::collections::HashMap;
use std::ptr::NonNull;
use std::rc::Rc;

use loom::cell::UnsafeCell;

use super::{model, spawn};
use crate::runtime::heap;
use crate::runtime::thread::exit_thread;

/// Under loom, a page holds three of these.
const BLOCK: Layout = Layout::new::<[u64; 16]>();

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
        let ledger = self.clone();
        let thread = spawn(move || ledger.free(blocks));
        || thread.join().unwrap()
    }
}

fn assert_every_page_is_back() {
    exit_thread();
    assert_eq!(heap::pages_in_use(), 0);
}

#[test]
fn blocks_freed_elsewhere_are_reused_while_the_page_is_leased() {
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
fn an_orphaned_page_is_leased_again_or_emptied_but_not_both() {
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
