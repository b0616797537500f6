//! Random programs run on the crate and on a plain model, which must see the same things.
//!
//! A program works on lists of handles and guards. Destructors run programs of their own on the
//! same lists, so they reach into drains that are under way. Each program has a thread to itself,
//! and its last part runs after that thread's exit work.
//!
//! An object that an `alloc` made and that has no destructor may be released at any point of its
//! pool's drain. Until that drain ends it is *unsettled*: neither side shows its counts or upgrades
//! a weak handle to it.

mod predicted;
mod program;
mod real;
mod values;

use proptest::collection::vec;
use proptest::prelude::*;

use predicted::Model;
use program::{Event, body, op};
use real::{run, start};

proptest! {
    #![proptest_config(crate::common::proptest_config(1500))]

    #[test]
    fn the_model_predicts_every_count_and_drop(
        body in body(false),
        after_exit in vec(op(false, 1), 0..8),
    ) {
        let actual = run(|| crate::common::on_thread(|| start(&body, &after_exit)));
        compare(&actual, &Model::predict(&body, &after_exit))?;
    }

    #[test]
    fn the_model_predicts_programs_that_forget_guards_and_handles(
        body in body(true),
        after_exit in vec(op(true, 1), 0..8),
    ) {
        let actual = run(|| crate::common::on_leaky_thread(|| start(&body, &after_exit)));
        compare(&actual, &Model::predict(&body, &after_exit))?;
    }
}

fn compare(actual: &[Event], predicted: &[Event]) -> Result<(), TestCaseError> {
    for step in 0..actual.len().max(predicted.len()) {
        prop_assert_eq!(actual.get(step), predicted.get(step), "event {}", step);
    }
    Ok(())
}
