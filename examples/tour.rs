//! Follows retain counts through every basic operation.

use autorelease::{AutoreleasePool, Object, Retained, with_pool};

struct Named(&'static str);

impl Drop for Named {
    fn drop(&mut self) {
        println!("{:>48} dies", self.0);
    }
}

fn step(what: &str, count: usize, expected: usize) {
    println!("{what:<40} count {count}");
    assert_eq!(count, expected);
}

fn main() {
    let ada = Retained::new(Named("ada"));
    step("create ada", ada.retain_count(), 1);
    let again = ada.retain();
    step("retain", ada.retain_count(), 2);
    Retained::release(again);
    step("release", ada.retain_count(), 1);

    with_pool(|| {
        ada.retain().autorelease();
        step("retain, autorelease in a pool", ada.retain_count(), 2);
        with_pool(|| {
            ada.retain().autorelease();
            step("  the same in a nested pool", ada.retain_count(), 3);
        });
        step("  the nested pool drains", ada.retain_count(), 2);
    });
    step("the outer pool drains", ada.retain_count(), 1);

    let pool = AutoreleasePool::new();
    let brief = pool.alloc(Named("brief"));
    step("make brief in a pool", brief.retain_count(), 1);
    let kept = pool.alloc(Named("kept")).retain();
    step("make kept in it, and retain", kept.retain_count(), 2);
    pool.drain();
    step("the pool drains; kept lives on", kept.retain_count(), 1);

    let weak = Retained::downgrade(&kept);
    let worker = std::thread::spawn(move || {
        with_pool(|| {
            let kept = kept.autorelease();
            step(
                "autorelease kept on a second thread",
                kept.retain_count(),
                1,
            );
        });
    });
    worker.join().unwrap();
    step("that thread's pool drains", weak.strong_count(), 0);
}
