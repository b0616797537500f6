//! Autorelease pools of every kind.

mod detached;
mod drains;
mod foreign_objects;
mod futures;
mod loops;
mod model;
mod panics;
mod warnings;
