use autorelease::{AutoreleasePool, Pooled};

fn after_drain() {
    let pool = AutoreleasePool::new();
    let point = pool.alloc([1, 2]);
    pool.drain();
    let _sum = point[0] + point[1];
}

fn after_clear() {
    let mut pool = AutoreleasePool::new();
    let name = Pooled::get(pool.alloc_str("a"));
    pool.clear();
    let _len = name.len();
}

fn out_of_a_scope() {
    let _name = AutoreleasePool::scope(|pool| pool.alloc_str("a"));
}

fn main() {
    after_drain();
    after_clear();
    out_of_a_scope();
}
