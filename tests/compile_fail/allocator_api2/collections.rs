use allocator_api2::boxed::Box;
use allocator_api2::vec::Vec;
use autorelease::{AutoreleasePool, DetachedPool, SharedPool};

/// `Send`, with errors that do not spell out the crate's private fields.
trait Sendable {}

#[diagnostic::do_not_recommend]
impl<T: Send> Sendable for T {}

fn send(_: impl Sendable) {}

fn clear_under_a_vector() {
    let mut pool = AutoreleasePool::new();
    let mut vector = Vec::new_in(&pool);
    vector.push(1);
    pool.clear();
}

fn use_a_leaked_box_after_the_drain() -> u8 {
    let pool = SharedPool::new();
    let number: &u8 = Box::leak(Box::new_in(1, &pool));
    pool.drain();
    *number
}

fn move_a_pool_from_under_a_map() {
    let pool = DetachedPool::new();
    let mut map = hashbrown::HashMap::new_in(&pool);
    send(pool);
    map.insert(1, 2);
}

fn send_a_vector_of_a_pool_on_the_stack() {
    send(Vec::<u8, _>::new_in(&AutoreleasePool::new()));
}

fn send_a_box_of_a_detached_pool() {
    send(Box::new_in(1_u8, &DetachedPool::new()));
}

fn main() {}
