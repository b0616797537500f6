//! The std traits that handles have.

use std::collections::{BTreeSet, HashSet};
use std::error::Error;
use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{IoSlice, IoSliceMut, Read, Seek, SeekFrom, Write};
use std::marker::PhantomPinned;
use std::path::Path;
use std::pin::Pin;
use std::sync::{self};

use autorelease::{AutoreleasePool, Object, Retained, Weak};

/// Runs `$body` with `$wrap` making a `Retained`, an `Autoreleased` and a `Pooled` in turn.
macro_rules! with_each_handle {
    (|$wrap:ident| $body:block) => {
        let pool = AutoreleasePool::new();
        let $wrap = Retained::new;
        $body
        let $wrap = |value| Object::autorelease(Retained::new(value));
        $body
        let $wrap = |value| pool.alloc(value);
        $body
    };
}

#[test]
fn formatting_and_its_flags_reach_the_value() {
    with_each_handle!(|wrap| {
        let number = wrap(1.5_f64);
        assert_eq!(format!("{number:>7.2}|{number:+?}"), "   1.50|+1.5");
        assert_eq!(format!("{number:p}"), format!("{:p}", &*number));
    });
}

#[test]
fn a_weak_handle_prints_as_stds_does() {
    assert_eq!(
        format!("{:?}", Weak::<u8>::new()),
        format!("{:?}", sync::Weak::<u8>::new())
    );
}

#[test]
fn comparisons_give_the_values_answers() {
    macro_rules! answers {
        ($a:expr, $b:expr) => {
            (
                [$a == $b, $a != $b, $a < $b, $a <= $b, $a > $b, $a >= $b],
                $a.partial_cmp(&$b),
            )
        };
    }
    let numbers = [1.0, 2.0, f64::NAN];
    with_each_handle!(|wrap| {
        for (a, b) in numbers.into_iter().flat_map(|a| numbers.map(|b| (a, b))) {
            let (left, right) = (wrap(a), wrap(b));
            assert_eq!(answers!(left, right), answers!(a, b));
        }
    });
}

#[test]
fn a_shared_nan_is_not_equal_to_itself() {
    let nan = Retained::new(f64::NAN);
    assert_ne!(nan, nan.retain());
}

#[test]
fn a_handle_hashes_as_its_value() {
    let state = RandomState::new();
    with_each_handle!(|wrap| {
        assert_eq!(state.hash_one(wrap("key")), state.hash_one("key"));
    });
}

#[test]
fn sets_of_handles_are_searched_by_value() {
    let words = ["b", "c", "a"].map(Retained::<str>::from);
    assert!(HashSet::from(words.clone()).contains("a"));
    let sorted = BTreeSet::from(words);
    assert!(sorted.contains("c"));
    assert!(sorted.iter().map(AsRef::<str>::as_ref).eq(["a", "b", "c"]));
}

#[test]
fn an_error_keeps_its_message_and_source() {
    #[derive(Debug, thiserror::Error)]
    #[error("outer")]
    struct Outer(#[source] std::fmt::Error);

    let error: Box<dyn Error> = Retained::new(Outer(std::fmt::Error)).into();
    assert_eq!(error.to_string(), "outer");
    assert!(error.source().unwrap().is::<std::fmt::Error>());
}

#[test]
fn handles_to_one_file_read_write_and_seek_it_together() -> std::io::Result<()> {
    let name = format!("shared-file-{}", std::process::id());
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    let mut writer = Retained::new(File::create_new(&path)?);
    let mut reader = writer.retain();
    writer.write_all(b"one ")?;
    assert_eq!(writer.write_vectored(&[IoSlice::new(b"two")])?, 3);
    writer.flush()?;
    assert_eq!(reader.stream_position()?, 7);

    let (mut first, mut text, mut bytes) = ([0; 2], String::new(), Vec::new());
    reader.rewind()?;
    reader.read_exact(&mut first[..1])?;
    assert_eq!(
        reader.read_vectored(&mut [IoSliceMut::new(&mut first[1..])])?,
        1
    );
    reader.read_to_string(&mut text)?;
    writer.seek(SeekFrom::End(-3))?;
    reader.read_to_end(&mut bytes)?;
    assert_eq!((&first, &*text, &*bytes), (b"on", "e two", &b"two"[..]));
    drop((reader, writer));
    fs::remove_file(path)
}

#[cfg(unix)]
#[test]
fn a_handle_lends_its_values_file_descriptor() {
    use std::os::fd::{AsFd, AsRawFd};

    let (pipe, _writer) = std::io::pipe().unwrap();
    let descriptor = pipe.as_raw_fd();
    let shared = Retained::new(pipe);
    assert_eq!(AsRawFd::as_raw_fd(&shared), descriptor);
    let erased = autorelease::unsize!(shared => dyn AsFd);
    assert_eq!(AsFd::as_fd(&erased).as_raw_fd(), descriptor);
}

#[test]
fn a_pinned_value_is_shared_at_one_address() {
    let pinned: Pin<Retained<_>> = Retained::pin((7, PhantomPinned));
    let other = pinned.clone();
    assert!(std::ptr::eq(pinned.as_ref().get_ref(), &*other));
}

#[test]
fn a_dangling_weak_handle_can_be_a_static() {
    static NOBODY: Weak<u8> = Weak::new();
    assert!(NOBODY.upgrade().is_none() && NOBODY.ptr_eq(&NOBODY.clone()));
}

#[test]
fn only_retain_and_retain_count_hide_the_values_methods() {
    struct Semaphore;
    impl Semaphore {
        fn release(&self) -> &str {
            "the value's"
        }
        fn retain_count(&self) -> usize {
            99
        }
    }
    let semaphore = Retained::new(Semaphore);
    assert_eq!(semaphore.release(), "the value's");
    assert_eq!(
        (semaphore.retain_count(), (*semaphore).retain_count()),
        (1, 99)
    );
}
