use std::sync::Arc;
use std::sync::atomic::AtomicU8;

use autorelease::{AutoreleasePool, Object, Retained};

/// `Send`, with errors that do not spell out the crate's private fields.
trait Sendable {}

#[diagnostic::do_not_recommend]
impl<T: Send> Sendable for T {}

fn send(_: impl Sendable) {}

fn a_pool() {
    send(AutoreleasePool::new);
}

fn a_borrowed_pool() {
    AutoreleasePool::scope(|pool| send(pool.alloc(1)));
}

fn an_autoreleased_handle() {
    send(Retained::new(1).autorelease().retain());
}

fn a_cell_in_a_handle() {
    send(Retained::new(AtomicU8::new(1)));
}

fn a_cell_in_a_weak_handle() {
    send(Retained::downgrade(&Retained::new(AtomicU8::new(1))));
}

fn a_cell_in_a_pool() {
    send(AutoreleasePool::new().alloc(AtomicU8::new(1)));
}

fn an_rc_in_a_handle() {
    send(Retained::new(Arc::new(1_u8)));
}

fn an_rc_added_to_a_pool() {
    send(AutoreleasePool::new().add(Arc::new(1_u8)));
}

pub fn main() {
    a_pool();
    a_borrowed_pool();
    an_autoreleased_handle();
    a_cell_in_a_handle();
    a_cell_in_a_weak_handle();
    a_cell_in_a_pool();
    an_rc_in_a_handle();
    an_rc_added_to_a_pool();
}
