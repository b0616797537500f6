use autorelease::AutoreleasePool;

fn borrow_in_a_value_with_a_destructor() {
    let (pool, text) = (AutoreleasePool::new(), String::from("local"));
    assert_eq!(pool.alloc_borrowing([text.as_str()])[0], "local");
}

pub fn main() {
    borrow_in_a_value_with_a_destructor();
}
