use std::future::ready;
use std::sync::Arc;

use autorelease::{DetachedPool, PoolFutureExt};

fn send(_: impl Send) {}

fn a_future_that_is_not_send() {
    let number = Arc::new(1_u8);
    send(async move { *number }.pooled());
}

fn a_pool_across_an_await() {
    let task = async {
        let pool = DetachedPool::new();
        ready(()).await;
        pool.drain();
    };
    send(task.pooled());
}

pub fn main() {
    a_future_that_is_not_send();
    a_pool_across_an_await();
}
