use std::cell::Cell;
use std::rc::Rc;

use autorelease::{AutoreleasePool, DetachedPool, Retained, SharedPool, Slot};

/// `Send`, with errors that do not spell out the crate's private fields.
trait Sendable {}

#[diagnostic::do_not_recommend]
impl<T: Send> Sendable for T {}

fn send(_: impl Sendable) {}

fn add_an_rc() {
    SharedPool::new().add(Rc::new(1_u8));
}

fn alloc_a_cell() {
    SharedPool::new().alloc(Cell::new(1_u8));
}

fn read_a_cell() {
    Slot::new(Retained::new(Cell::new(1_u8))).get(&SharedPool::new());
}

fn send_a_borrowing_cell() {
    send(SharedPool::new().alloc_borrowing(Cell::new(1_u8)));
}

fn send_collected_cells() {
    send(SharedPool::new().alloc_iter([Cell::new(1_u8)]).retain());
}

fn send_a_string_of_a_pool_on_the_stack() {
    send(AutoreleasePool::new().string());
}

fn send_a_string_of_a_detached_pool() {
    send(DetachedPool::new().string());
}

fn lend_a_detached_pool_across_an_await() {
    let pool = DetachedPool::new();
    let lent = &pool;
    send(async move { lent.alloc_str(std::future::ready("name").await).len() });
}

fn main() {}
