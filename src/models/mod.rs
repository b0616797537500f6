//! loom models of the real lock-free code. `.ci/run` has the commands.
//!
//! The heap's models need `slab`. The rest run without it, so that loom spends its schedules on
//! the protocol in question.

#[cfg(all(feature = "biased", not(feature = "slab")))]
mod biased;
#[cfg(all(feature = "collect", not(feature = "slab")))]
mod collect;
#[cfg(not(feature = "slab"))]
mod counts;
#[cfg(feature = "slab")]
mod heap;
#[cfg(not(feature = "slab"))]
mod mailbox;
#[cfg(not(feature = "slab"))]
mod slot;
#[cfg(not(feature = "slab"))]
mod value;
#[cfg(not(feature = "slab"))]
mod wake_flag;

use loom::thread::{self, JoinHandle};

use crate::runtime::thread::exit_thread;

/// Explores every schedule with up to that many preemptions.
fn model(preemptions: usize, body: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(preemptions);
    builder.max_branches = 20_000;
    builder.check(move || {
        body();
        exit_thread();
    });
}

fn spawn<R: 'static>(work: impl FnOnce() -> R + 'static) -> JoinHandle<R> {
    thread::spawn(move || {
        let result = work();
        exit_thread();
        result
    })
}
