use std::cell::Cell;

use autorelease::{AutoreleasePool, Object, ThinRetained};

fn items_after_the_release() {
    let thin = ThinRetained::new((), [1_u8]);
    let items = thin.items();
    drop(thin);
    assert_eq!(items, [1]);
}

fn items_that_borrow_from_something_dropped_first() {
    let mut handles = Vec::new();
    let text = String::from("text");
    for word in text.split(' ') {
        handles.push(ThinRetained::new((), [word]));
    }
}

fn a_borrowing_header_in_a_pool() {
    let text = String::from("text");
    let _pool = AutoreleasePool::new();
    ThinRetained::new(&text, [1_u8]).autorelease();
}

fn a_cell_on_another_thread() {
    let thin = ThinRetained::new((), [Cell::new(1_u8)]);
    std::thread::spawn(move || drop(thin)).join().unwrap();
}

fn swapping_values_of_different_lengths() {
    let [mut short, mut long] = [1, 2].map(|len| ThinRetained::new((), 0..len));
    let [short, long] = [&mut short, &mut long].map(|thin| ThinRetained::get_mut(thin).unwrap());
    std::mem::swap(short, long);
}

fn main() {}
