//! Autorelease pools of every kind.

mod detached;
mod drains;
mod foreign_objects;
mod futures;
mod loops;
mod model;
mod panics;
mod warnings;

use autorelease::{Object, Retained};

fn a_pool_is_open() -> bool {
    Retained::new(()).try_autorelease().is_ok()
}
