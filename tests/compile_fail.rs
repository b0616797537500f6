//! Misuse that must not compile. It is a binary of its own because it starts cargo.
//!
//! Each file in `compile_fail/` has a twin in `compile_fail/twins/` with the same functions, put
//! right. `suite/twins.rs` runs the twins, which spares trybuild a build of its own. After a
//! change of compiler, renew the expected errors with `TRYBUILD=overwrite` and read the diff.
#![cfg(not(autorelease_check))]

#[test]
fn misuse_does_not_compile() {
    trybuild::TestCases::new().compile_fail("tests/compile_fail/*.rs");
}
