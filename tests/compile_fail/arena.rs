use std::cell::Cell;

use autorelease::{AutoreleasePool, DetachedPool, Pooled, SharedPool};

struct Node<'p>(Cell<Option<Pooled<'p, Node<'p>>>>);

fn use_a_node_after_the_drain() -> bool {
    let pool = AutoreleasePool::new();
    let node = pool.alloc_borrowing(Cell::new(true));
    pool.drain();
    node.get()
}

fn retain_a_linked_node_past_the_drain() -> bool {
    let pool = DetachedPool::new();
    let leaf = pool.alloc_borrowing(Node(Cell::new(None)));
    let root = pool.alloc_borrowing(Node(Cell::new(Some(leaf)))).retain();
    pool.drain();
    root.0.get().is_some()
}

fn link_to_a_node_of_a_pool_that_drains_first() -> bool {
    let [outer, inner] = [AutoreleasePool::new(), AutoreleasePool::new()];
    let node = outer.alloc_borrowing(Node(Cell::new(None)));
    node.0
        .set(Some(inner.alloc_borrowing(Node(Cell::new(None)))));
    inner.drain();
    node.0.get().is_some()
}

fn store_a_short_borrow_through_a_cell() -> usize {
    let pool = AutoreleasePool::new();
    let name = pool.alloc_borrowing(Cell::new("static"));
    let local = String::from("local");
    name.set(&local);
    drop(local);
    name.get().len()
}

fn use_items_after_a_clear() -> u8 {
    let mut pool = SharedPool::new();
    let items = pool.alloc_iter(0..3);
    pool.clear();
    items[0]
}

fn retain_items_past_what_they_borrow() -> usize {
    let (pool, text) = (AutoreleasePool::new(), String::from("a b"));
    let words = pool.alloc_iter(text.split(' ')).retain();
    drop(text);
    words[0].len()
}

fn clear_the_pool_from_its_iterator() {
    let mut pool = DetachedPool::new();
    pool.alloc_iter((0..3).inspect(|_| pool.clear()));
}

fn clear_under_an_open_string() {
    let mut pool = AutoreleasePool::new();
    let mut text = pool.string();
    pool.clear();
    text.push('a');
}

fn use_a_strings_text_after_it_grows() -> usize {
    let pool = AutoreleasePool::new();
    let mut text = pool.string();
    let before = text.as_str();
    text.push('a');
    before.len()
}

fn use_a_strings_text_after_it_is_finished() -> usize {
    let pool = AutoreleasePool::new();
    let text = pool.string();
    let before = text.as_str();
    text.finish();
    before.len()
}

fn use_a_finished_string_after_the_drain() -> usize {
    let pool = SharedPool::new();
    let text = pool.string().finish();
    pool.drain();
    text.len()
}

fn give_a_shared_pool_a_destructor_that_borrows() {
    let (text, pool) = (String::from("local"), SharedPool::new());
    pool.alloc(vec![text.as_str()]);
}

fn main() {}
