use std::cell::Cell;
use std::rc::Rc;

use autorelease::{DetachedPool, Reclaimer, Slot};

fn add_an_rc(pool: &DetachedPool) {
    pool.add(Rc::new(1_u8));
}

fn try_to_add_an_rc(pool: &DetachedPool) {
    _ = pool.try_add(Rc::new(1_u8));
}

fn alloc_a_cell(pool: &DetachedPool) {
    pool.alloc(Cell::new(1_u8));
}

fn copy_a_borrowed_cell(pool: &DetachedPool, cell: &Cell<u8>) {
    pool.alloc_copy(cell);
    pool.alloc_slice_copy(&[cell]);
}

fn read_a_cell(pool: &DetachedPool, slot: &Slot<Cell<u8>>) {
    slot.get(pool);
}

fn use_an_object_after_submitting_it(reclaimer: &Reclaimer) -> u8 {
    let mut pool = reclaimer.pool(1);
    let object = pool.alloc(1);
    reclaimer.submit(&mut pool).unwrap();
    *object
}

fn main() {}
