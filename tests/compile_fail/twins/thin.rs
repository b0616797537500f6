use std::cell::Cell;

use autorelease::{AutoreleasePool, Object, ThinRetained};

fn items_after_the_release() {
    let thin = ThinRetained::new((), [1_u8]);
    let items = thin.items();
    assert_eq!(items, [1]);
    drop(thin);
}

fn items_that_borrow_from_something_dropped_first() {
    let text = String::from("text");
    let mut handles = Vec::new();
    for word in text.split(' ') {
        handles.push(ThinRetained::new((), [word]));
    }
}

fn a_borrowing_header_in_a_pool() {
    let text = String::from("text");
    let _pool = AutoreleasePool::new();
    ThinRetained::new(text, [1_u8]).autorelease();
}

fn a_cell_on_another_thread() {
    let thin = ThinRetained::new((), [Cell::new(1_u8).get()]);
    std::thread::spawn(move || drop(thin)).join().unwrap();
}

fn swapping_values_of_different_lengths() {
    let [mut short, mut long] = [1, 2].map(|len| ThinRetained::new((), 0..len));
    let [short, long] = [&mut short, &mut long];
    std::mem::swap(short, long);
}

pub fn main() {
    items_after_the_release();
    items_that_borrow_from_something_dropped_first();
    a_borrowing_header_in_a_pool();
    a_cell_on_another_thread();
    swapping_values_of_different_lengths();
}
