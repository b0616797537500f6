//! `From`, `TryFrom`, `FromIterator` and `Default`.

use std::any::Any;
use std::borrow::Cow;
use std::ffi::{CStr, CString, OsStr, OsString};
use std::path::{Path, PathBuf};
use std::pin::Pin;

use autorelease::{Retained, Weak, unsize};

use crate::common::Drops;

#[test]
fn a_value_or_its_box_becomes_an_object_with_count_one() {
    let drops = Drops::new();
    let plain = Retained::from(drops.probe(1));
    let unboxed: Retained<crate::common::Probe> = Box::new(drops.probe(2)).into();
    assert_eq!((plain.id, plain.retain_count()), (1, 1));
    assert_eq!((unboxed.id, unboxed.retain_count()), (2, 1));
    assert_eq!(drops.ids(), [0; 0]);
    drop((plain, unboxed));
    assert_eq!(drops.ids(), [1, 2]);
}

#[test]
fn owned_elements_move_into_a_slice_and_drop_once_in_order() {
    let drops = Drops::new();
    let probes = |first| [first, first + 1].map(|id| drops.probe(id));
    let mut roomy = Vec::with_capacity(100);
    roomy.extend(probes(2));
    let slices: [Retained<[_]>; 4] = [
        probes(0).into(),
        roomy.into(),
        Box::<[_]>::from(probes(4)).into(),
        probes(6).into_iter().collect(),
    ];
    assert_eq!(drops.ids(), [0; 0]);
    drop(slices);
    assert_eq!(drops.ids(), [0, 1, 2, 3, 4, 5, 6, 7]);
}

#[test]
fn borrowed_elements_are_cloned_into_a_slice() {
    let mut elements = [Retained::new(1), Retained::new(2)];
    let slices: [Retained<[_]>; 3] = [
        elements[..].into(),
        (&mut elements[..]).into(),
        Cow::Borrowed(&elements[..]).into(),
    ];
    assert!(slices.iter().all(|slice| **slice == elements));
    assert_eq!(elements[0].retain_count(), 4);
}

/// Short copies have a path for each range of lengths.
#[test]
fn a_string_of_any_length_is_copied_exactly() {
    for len in (0..300).chain([8183, 8184, 8185, 100_000]) {
        let text: String = ('!'..='~').cycle().take(len).collect();
        assert_eq!(*Retained::<str>::from(text.as_str()), text);
    }
}

macro_rules! converts_from_every_form {
    ($($name:ident: $text:ty, $owned:ty = $value:expr;)*) => {$(
        #[test]
        fn $name() {
            let text: &$text = $value;
            let mut boxed = Box::<$text>::from(text);
            let objects: [Retained<$text>; 6] = [
                text.into(),
                (&mut *boxed).into(),
                boxed.into(),
                <$owned>::from(text).into(),
                Cow::Borrowed(text).into(),
                Cow::<$text>::Owned(text.into()).into(),
            ];
            for object in objects {
                assert_eq!((&*object, object.retain_count()), (text, 1));
            }
        }
    )*};
}

converts_from_every_form! {
    a_str_converts_from_every_form: str, String = "naïve";
    a_c_str_converts_from_every_form: CStr, CString = c"with a nul";
    an_os_str_converts_from_every_form: OsStr, OsString = OsStr::new("naïve");
    a_path_converts_from_every_form: Path, PathBuf = Path::new("some/file.txt");
}

#[test]
fn a_str_becomes_bytes_without_a_copy() {
    let text = Retained::<str>::from("é");
    let bytes = Retained::<[u8]>::from(text.retain());
    assert_eq!(*bytes, [0xc3, 0xa9]);
    assert_eq!((bytes.as_ptr(), text.retain_count()), (text.as_ptr(), 2));
}

#[test]
fn writing_to_the_bytes_of_a_shared_str_leaves_the_str_valid() {
    let text = Retained::<str>::from("é");
    let mut bytes = Retained::<[u8]>::from(text.retain());
    assert_eq!(Retained::get_mut(&mut bytes), None);
    Retained::make_mut(&mut bytes).fill(0xff);
    assert_eq!(&*text, "é");
}

#[test]
fn a_slice_becomes_an_array_of_its_own_length_only() {
    let slice = Retained::<[u8]>::from([1, 2, 3]);
    let refused = Retained::<[u8; 2]>::try_from(slice.retain()).unwrap_err();
    let refused = Retained::<[u8; 4]>::try_from(refused).unwrap_err();
    let array = Retained::<[u8; 3]>::try_from(refused).unwrap();
    assert_eq!((array.as_ptr(), array.retain_count()), (slice.as_ptr(), 2));
}

#[test]
fn downcast_finds_the_values_type_or_gives_the_handle_back() {
    let any = unsize!(Retained::new(7_u32) => dyn Any + Send + Sync);
    let any = any.downcast::<i32>().unwrap_err();
    let any = any
        .downcast::<Retained<dyn Any + Send + Sync>>()
        .unwrap_err();
    assert_eq!(Retained::into_inner(any.downcast().unwrap()), Some(7_u32));
}

#[test]
fn collect_stops_at_the_first_none_whatever_the_hint() {
    /// Claims a length, and goes on after its first `None`.
    struct Resuming(u32, usize);
    impl Iterator for Resuming {
        type Item = u32;
        fn next(&mut self) -> Option<u32> {
            self.0 += 1;
            (self.0 != 4).then_some(self.0)
        }
        fn size_hint(&self) -> (usize, Option<usize>) {
            (self.1, Some(self.1))
        }
    }
    for claimed in 0..8 {
        assert_eq!(*Retained::from_iter(Resuming(0, claimed)), [1, 2, 3]);
    }
}

#[test]
fn defaults_are_empty() {
    assert_eq!(*Retained::<u8>::default(), 0);
    assert_eq!(&*Retained::<str>::default(), "");
    assert_eq!(&*Retained::<CStr>::default(), c"");
    assert!(Retained::<[crate::common::Probe]>::default().is_empty());
    assert_eq!(&*Pin::<Retained<str>>::default(), "");
    assert!(Weak::<u8>::default().upgrade().is_none());
}

/// `Arc` shares one static empty object, so its count and `get_mut` say otherwise.
#[test]
fn each_empty_default_is_an_object_of_its_own() {
    let [mut one, other] = [(); 2].map(|()| Retained::<str>::default());
    assert!(!Retained::ptr_eq(&one, &other));
    assert!(Retained::get_mut(&mut one).is_some());
}

#[test]
fn zeroed_objects_are_zero_even_in_reused_memory() {
    for len in [0, 1, 3, 100, 5000] {
        drop(Retained::<[u64]>::from(vec![u64::MAX; len]));
        // SAFETY: zero is a `u64`.
        let zeroed = unsafe { Retained::<[u64]>::new_zeroed_slice(len).assume_init() };
        assert_eq!(*zeroed, *vec![0; len]);
    }
    drop(Retained::new([u64::MAX; 4]));
    // SAFETY: zero is a `u64`.
    let zeroed = unsafe { Retained::<[u64; 4]>::new_zeroed().assume_init() };
    assert_eq!(*zeroed, [0; 4]);
}

#[test]
fn formatting_into_an_object_gives_what_format_gives() {
    for width in [0, 1, 31, 254, 255, 256, 257, 1000] {
        let text = Retained::<str>::format(format_args!("é{:>width$}{width}", ""));
        assert_eq!(*text, format!("é{:>width$}{width}", ""));
    }
    assert_eq!(&*Retained::<str>::from(format_args!("literal")), "literal");
}
