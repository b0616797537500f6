//! Misuse that must not compile. It is a binary of its own because it starts cargo.
//!
//! Each file in `compile_fail/` has a twin in `compile_fail/twins/` with the same functions, put
//! right. `suite/twins.rs` runs the twins, which spares trybuild a link for each. After a
//! change of compiler, renew the expected errors with `TRYBUILD=overwrite` and read the diff.
#![cfg(not(autorelease_check))]

#[test]
fn misuse_does_not_compile() {
    let cases = trybuild::TestCases::new();
    cases.compile_fail("tests/compile_fail/*.rs");
    if cfg!(feature = "allocator-api2") {
        cases.compile_fail("tests/compile_fail/allocator_api2/*.rs");
    }
    // These errors come only from a build, and trybuild builds only if some case is to pass.
    cases.pass("tests/compile_fail/twins/wide_handle.rs");
    cases.compile_fail("tests/compile_fail/when_built/*.rs");
}
