//! Work to do when a thread ends. One thread-local destructor serves every module.

use std::cell::Cell;

use super::{local, primitives};

type Hook = fn();

/// At most one hook a module is waiting at a time.
const HOOKS: usize = 8;

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Unwatched,
    Watched,
    RunningHooks,
    Finished,
}

struct Exit {
    stage: Cell<Stage>,
    hooks: [Cell<Option<Hook>>; HOOKS],
}

local! {
    static EXIT: Exit = Exit {
        stage: Cell::new(Stage::Unwatched),
        hooks: [const { Cell::new(None) }; HOOKS],
    };
}

/// Has `hook` run once when this thread ends. A hook may register hooks, itself included.
///
/// Returns false if the hooks have already run. The caller is then inside a later thread-local
/// destructor, and must keep nothing for this thread.
#[must_use]
pub(crate) fn at_exit(hook: Hook) -> bool {
    register(hook, 1)
}

/// Like [`at_exit`], for the one hook that runs after all the others that are waiting.
#[cfg(feature = "collect")]
#[must_use]
pub(crate) fn at_exit_last(hook: Hook) -> bool {
    register(hook, 0)
}

/// Hooks run from the highest place down.
fn register(hook: Hook, lowest_place: usize) -> bool {
    EXIT.with(|exit| {
        match exit.stage.get() {
            Stage::Finished => return false,
            Stage::Unwatched => {
                exit.stage.set(Stage::Watched);
                primitives::watch_for_exit();
            }
            Stage::Watched | Stage::RunningHooks => {}
        }
        let free = exit.hooks[lowest_place..]
            .iter()
            .find(|place| place.get().is_none());
        free.expect("one exit hook a module").set(Some(hook));
        true
    })
}

/// Whether this thread's exit hooks have started.
pub(crate) fn exiting() -> bool {
    EXIT.with(|exit| matches!(exit.stage.get(), Stage::RunningHooks | Stage::Finished))
}

pub(super) fn run_hooks() {
    EXIT.with(|exit| {
        exit.stage.set(Stage::RunningHooks);
        while let Some(hook) = exit.hooks.iter().rev().find_map(Cell::take) {
            hook();
        }
        exit.stage.set(Stage::Finished);
    });
}
