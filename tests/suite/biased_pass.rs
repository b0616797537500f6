//! With `AUTORELEASE_TEST_BIASED=1`, the whole suite runs on biased counts, in child processes too.
//!
//! A `Reclaimer` ends biasing for its process. So run the `reclaimer::` tests apart from the rest:
//! pass `--skip reclaimer::`, and the run fails if any other test has ended biasing.

use autorelease::{Retained, biased};

fn is_wanted() -> bool {
    std::env::var_os("AUTORELEASE_TEST_BIASED").is_some_and(|value| value == "1")
}

fn skips_reclaimers() -> bool {
    let arguments = Vec::from_iter(std::env::args());
    (arguments.windows(2)).any(|pair| pair == ["--skip", "reclaimer::"])
}

#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = enable_if_wanted;

extern "C" fn enable_if_wanted() {
    if is_wanted() {
        biased::enable().unwrap();
    }
}

extern "C" fn check_that_biasing_lasted() {
    biased::enable().expect("a test outside `reclaimer::` must make its Reclaimer inside `alone`");
}

#[test]
fn objects_are_biased_if_and_only_if_the_variable_is_set() {
    assert_eq!(biased::is_biased(&Retained::new(0)), is_wanted());
    if is_wanted() && skips_reclaimers() {
        // SAFETY: the function is part of this executable, and may be called at any time.
        assert_eq!(unsafe { libc::atexit(check_that_biasing_lasted) }, 0);
    }
}
