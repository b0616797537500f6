//! Three lifetimes for an object in a tokio task: one poll, the whole task, and beyond it.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use autorelease::{DetachedPool, Object, PoolFutureExt, Retained, Slot};
use tokio::sync::Barrier;

const TASKS: usize = 100;
const STEPS: usize = 10;

/// Counts its own death.
struct Scratch(Arc<AtomicUsize>);

impl Drop for Scratch {
    fn drop(&mut self) {
        self.0.fetch_add(1, Ordering::Relaxed);
    }
}

struct Outcome {
    reply: Retained<str>,
    threads: usize,
    scratch_freed: usize,
}

async fn handle(request: usize, greeting: Arc<Slot<str>>, all_read: Arc<Barrier>) -> Outcome {
    // For the whole task: a detached pool goes with it from thread to thread.
    let pool = DetachedPool::new();
    let name = pool.alloc_fmt(format_args!("request {request}"));
    let greeting = greeting.get(&pool);
    all_read.wait().await;

    let freed = Arc::new(AtomicUsize::new(0));
    let mut threads = HashSet::new();
    for step in 0..STEPS {
        threads.insert(thread::current().id());
        // For one poll: `pooled` drains this when the task next suspends.
        Retained::new(Scratch(Arc::clone(&freed))).autorelease();
        assert_eq!(freed.load(Ordering::Relaxed), step);
        tokio::task::yield_now().await;
        assert_eq!(freed.load(Ordering::Relaxed), step + 1);
        tokio::time::sleep(Duration::from_millis(1)).await;
    }

    Outcome {
        // Beyond the task: retain it.
        reply: pool.alloc_fmt(format_args!("{greeting}, {name}")).retain(),
        threads: threads.len(),
        scratch_freed: freed.load(Ordering::Relaxed),
    }
}

#[tokio::main(worker_threads = 4)]
async fn main() {
    let greeting = Arc::new(Slot::<str>::new("hello".into()));
    let all_read = Arc::new(Barrier::new(TASKS + 1));
    let spawn =
        |request| tokio::spawn(handle(request, greeting.clone(), all_read.clone()).pooled());
    let tasks = Vec::from_iter((0..TASKS).map(spawn));
    all_read.wait().await;
    // The tasks' pools keep the old greeting alive.
    greeting.set("welcome".into());

    let (mut moved, mut freed) = (0, 0);
    for (request, task) in tasks.into_iter().enumerate() {
        let outcome = task.await.unwrap();
        if request == 0 || request == TASKS - 1 {
            println!("{:?}, on {} thread(s)", outcome.reply, outcome.threads);
        }
        assert_eq!(*outcome.reply, format!("hello, request {request}"));
        assert_eq!(outcome.reply.retain_count(), 1);
        moved += usize::from(outcome.threads > 1);
        freed += outcome.scratch_freed;
    }
    println!("{moved} of {TASKS} tasks changed threads, and took their pools along");
    println!("all kept the greeting that was replaced under them");
    println!("{freed} temporaries died, each at the end of the poll that made it");
    println!("{TASKS} replies outlived their tasks");
    assert_eq!(freed, TASKS * STEPS);
}
