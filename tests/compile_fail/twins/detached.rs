use std::sync::Arc;
use std::sync::atomic::AtomicU8;

use autorelease::{DetachedPool, Reclaimer, Slot};

fn add_an_rc(pool: &DetachedPool) {
    pool.add(Arc::new(1_u8));
}

fn try_to_add_an_rc(pool: &DetachedPool) {
    _ = pool.try_add(Arc::new(1_u8));
}

fn alloc_a_cell(pool: &DetachedPool) {
    pool.alloc(AtomicU8::new(1));
}

fn copy_a_borrowed_cell(pool: &DetachedPool, cell: &AtomicU8) {
    pool.alloc_copy(cell);
    pool.alloc_slice_copy(&[cell]);
}

fn read_a_cell(pool: &DetachedPool, slot: &Slot<AtomicU8>) {
    slot.get(pool);
}

fn use_an_object_after_submitting_it(reclaimer: &Reclaimer) -> u8 {
    let mut pool = reclaimer.pool(1);
    let object = pool.alloc(1).retain();
    reclaimer.submit(&mut pool).unwrap();
    *object
}

pub fn main() {
    let pool = DetachedPool::new();
    add_an_rc(&pool);
    try_to_add_an_rc(&pool);
    alloc_a_cell(&pool);
    copy_a_borrowed_cell(&pool, &AtomicU8::new(1));
    read_a_cell(&pool, &Slot::default());
    use_an_object_after_submitting_it(&Reclaimer::spawn().unwrap());
}
