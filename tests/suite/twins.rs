//! The twins of the programs in `tests/compile_fail/`: the same functions, put right.

#[path = "../compile_fail/twins/arena.rs"]
mod arena;
#[path = "../compile_fail/twins/borrowed_values.rs"]
mod borrowed_values;
#[path = "../compile_fail/twins/borrowing_drop_glue.rs"]
mod borrowing_drop_glue;
#[cfg(feature = "allocator-api2")]
#[path = "../compile_fail/twins/collections.rs"]
mod collections;
#[path = "../compile_fail/twins/detached.rs"]
mod detached;
#[path = "../compile_fail/twins/futures.rs"]
mod futures;
#[path = "../compile_fail/twins/items_drop_glue.rs"]
mod items_drop_glue;
#[path = "../compile_fail/twins/past_the_drain.rs"]
mod past_the_drain;
#[path = "../compile_fail/twins/shared.rs"]
mod shared;
#[path = "../compile_fail/twins/slots.rs"]
mod slots;
#[path = "../compile_fail/twins/thin.rs"]
mod thin;
#[path = "../compile_fail/twins/threads.rs"]
mod threads;
#[path = "../compile_fail/twins/wide_handle.rs"]
mod wide_handle;

#[test]
fn the_twins_compile_and_run() {
    arena::main();
    borrowed_values::main();
    borrowing_drop_glue::main();
    #[cfg(feature = "allocator-api2")]
    collections::main();
    futures::main();
    items_drop_glue::main();
    past_the_drain::main();
    shared::main();
    slots::main();
    thin::main();
    threads::main();
    wide_handle::main();
}

/// Its reclaimer would end biasing for the other tests.
#[test]
fn the_detached_pools_twin_compiles_and_runs() {
    crate::common::alone(detached::main);
}
