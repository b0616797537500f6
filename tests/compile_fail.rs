//! Misuse that must not compile.
//!
//! Each file in `compile_fail/` has a twin in `compile_fail/twins/` with the same functions, put
//! right. The twins are modules of this test, which spares trybuild a build of its own. After a
//! change of compiler, renew the expected errors with `TRYBUILD=overwrite` and read the diff.

#[path = "compile_fail/twins/borrowed_values.rs"]
mod borrowed_values;
#[path = "compile_fail/twins/past_the_drain.rs"]
mod past_the_drain;
#[path = "compile_fail/twins/threads.rs"]
mod threads;

#[test]
#[cfg(not(autorelease_check))]
fn misuse_does_not_compile() {
    trybuild::TestCases::new().compile_fail("tests/compile_fail/*.rs");
}

#[test]
fn the_twins_compile_and_run() {
    borrowed_values::main();
    past_the_drain::main();
    threads::main();
}
