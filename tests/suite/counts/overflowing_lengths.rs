//! A length whose object cannot exist is refused with a panic, as std refuses it.

use std::iter;
use std::sync::Arc;

use autorelease::Retained;

use crate::common::{Drops, panic_message};

const MOST_BYTES: usize = isize::MAX as usize;

#[track_caller]
fn assert_refused(work: impl FnOnce()) {
    let message = panic_message(work);
    assert!(message.contains("capacity overflow"), "{message}");
}

#[track_caller]
fn assert_both_refuse<T>(len: usize) {
    panic_message(|| drop(Arc::<[T]>::new_uninit_slice(len)));
    assert_refused(|| drop(Retained::<[T]>::new_uninit_slice(len)));
    assert_refused(|| drop(Retained::<[T]>::new_zeroed_slice(len)));
}

#[test]
fn elements_past_the_address_space_are_refused() {
    assert_both_refuse::<u8>(usize::MAX);
    assert_both_refuse::<u8>(MOST_BYTES + 1);
    assert_both_refuse::<u64>(usize::MAX);
}

#[test]
fn a_size_that_would_wrap_to_a_small_one_is_refused() {
    assert_both_refuse::<u64>(usize::MAX / 8 + 1);
    assert_both_refuse::<u64>(usize::MAX / 8 + 2);
}

#[test]
fn elements_that_fit_only_without_the_header_are_refused() {
    #[repr(align(4096))]
    struct Page(#[expect(dead_code, reason = "it gives the type a size")] u8);

    for spare in 0..8 {
        assert_both_refuse::<u8>(MOST_BYTES - spare);
    }
    assert_both_refuse::<u64>(MOST_BYTES / 8);
    assert_both_refuse::<Page>(MOST_BYTES / 4096);
}

#[test]
fn an_iterator_too_long_to_collect_is_refused_and_dropped() {
    panic_message(|| drop(iter::repeat_n(0_u64, usize::MAX).collect::<Arc<[_]>>()));
    let drops = Drops::new();
    let probe = drops.probe(1);
    let endless = (0..usize::MAX).map(move |_| [&probe].map(|probe| probe.id));
    assert_refused(|| drop(endless.collect::<Retained<[_]>>()));
    assert_eq!(drops.ids(), [1]);
}

#[test]
fn any_number_of_zero_sized_elements_fits() {
    let units = Retained::<[()]>::new_uninit_slice(usize::MAX);
    let weak = Retained::downgrade(&units);
    assert_eq!(weak.upgrade().unwrap().len(), usize::MAX);
    drop(units);
    assert!(weak.upgrade().is_none());
}
