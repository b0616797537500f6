use std::future::ready;
use std::rc::Rc;

use autorelease::{AutoreleasePool, PoolFutureExt};

fn send(_: impl Send) {}

fn a_future_that_is_not_send() {
    let number = Rc::new(1_u8);
    send(async move { *number }.pooled());
}

fn a_pool_across_an_await() {
    let task = async {
        let pool = AutoreleasePool::new();
        ready(()).await;
        pool.drain();
    };
    send(task.pooled());
}

fn main() {}
