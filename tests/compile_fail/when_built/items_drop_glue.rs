use autorelease::SharedPool;

fn collect_items_with_destructors() {
    let (pool, text) = (SharedPool::new(), String::from("a b"));
    assert_eq!(
        pool.alloc_iter(text.split(' ').map(|word| vec![word]))
            .len(),
        2
    );
}

fn main() {
    collect_items_with_destructors();
}
