//! Unsized, zero-sized and over-aligned values, alone and in pools. The suite's allocator checks
//! that each is freed with the layout that it was allocated with.

use std::alloc::Layout;
use std::any::Any;
use std::cell::{Cell, RefCell};
use std::fmt::{self, Debug, Display};
use std::ptr;

use autorelease::{AutoreleasePool, Object, Retained, Weak, unsize, with_pool};

use crate::common::{Drops, panic_message, quiet_panic};

thread_local!(static DROPS: Cell<usize> = const { Cell::new(0) });

/// `N` bytes, aligned as an `A` is, with no destructor.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Plain<A, const N: usize>([A; 0], [u8; N]);

/// The same layout, with a destructor that counts.
#[derive(Clone, Debug, PartialEq)]
struct Counted<T>(T);

impl<T> Drop for Counted<T> {
    fn drop(&mut self) {
        DROPS.set(DROPS.get() + 1);
    }
}

trait Sample: Any + Debug {
    /// Checks the value's alignment and bytes.
    fn check(&self);
}

impl<A: Debug + 'static, const N: usize> Sample for Plain<A, N> {
    fn check(&self) {
        let address = std::hint::black_box(ptr::from_ref(self)).addr();
        assert_eq!(address % align_of::<A>(), 0);
        assert_eq!(self.1, [0xa5; N]);
    }
}

impl<T: Sample> Sample for Counted<T> {
    fn check(&self) {
        self.0.check();
    }
}

macro_rules! alignments {
    ($($name:ident = $bytes:literal),*) => {$(
        #[derive(Clone, Copy, Debug, PartialEq)]
        #[repr(align($bytes))]
        struct $name;
    )*};
}

alignments!(A16 = 16, A32 = 32, A256 = 256, A4096 = 4096);

/// Calls a generic function with a value of each layout, on both sides of the heap's limits.
macro_rules! for_each_layout {
    ($check:ident) => {
        for_each_layout!($check: u8, u64, A16, A32, A256, A4096)
    };
    ($check:ident: $($align:ty),*) => {{$(
        $check(Plain::<$align, 0>([], []));
        $check(Plain::<$align, 1>([], [0xa5; _]));
        $check(Plain::<$align, 130>([], [0xa5; _]));
        $check(Plain::<$align, 8184>([], [0xa5; _]));
        $check(Plain::<$align, 8185>([], [0xa5; _]));
    )*}};
}

#[track_caller]
fn assert_drops(expected: usize, work: impl FnOnce()) {
    let before = DROPS.get();
    work();
    assert_eq!(DROPS.get() - before, expected);
}

#[test]
fn every_layout_is_aligned_and_dropped_once() {
    fn check<T: Sample + Copy>(value: T) {
        let objects = [
            Retained::new(Counted(value)),
            Retained::from(Box::new(Counted(value))),
            Retained::new_cyclic(|_| Counted(value)),
        ];
        objects.iter().for_each(|object| object.check());
        assert!(!Retained::ptr_eq(&objects[0], &objects[1]));
        assert_drops(3, || drop(objects));
    }
    for_each_layout!(check);
}

#[test]
fn every_layout_makes_slices() {
    fn check<T: Sample + Copy>(value: T) {
        for len in [0, 1, 3] {
            let elements = || vec![value; len].into_iter().map(Counted);
            let slices: [Retained<[_]>; 3] = [
                elements().collect(),
                Vec::from_iter(elements()).into(),
                Box::<[_]>::from_iter(elements()).into(),
            ];
            for slice in &slices {
                assert!(slice.as_ptr().is_aligned() && slice.len() == len);
                slice.iter().for_each(Sample::check);
            }
            assert_drops(3 * len, || drop(slices));
        }
    }
    for_each_layout!(check);
}

#[test]
fn every_layout_moves_from_a_boxed_trait_object() {
    fn check<T: Sample + Copy>(value: T) {
        assert_drops(1, || {
            let object = Retained::<dyn Sample>::from(Box::new(Counted(value)) as Box<dyn Sample>);
            object.check();
            assert_eq!(Layout::for_value(&*object), Layout::new::<T>());
        });
    }
    for_each_layout!(check);
}

#[test]
fn a_weak_trait_object_outlives_a_value_of_any_layout() {
    fn check<T: Sample + Copy>(value: T) {
        let object = Retained::new(Counted(value));
        let (early, late) = (Retained::downgrade(&object), Retained::downgrade(&object));
        let early = unsize!(early => dyn Sample);
        early.upgrade().unwrap().check();
        assert_drops(1, || drop(object));

        let late = unsize!(unsize!(late => dyn Sample) => dyn Debug);
        // SAFETY: it came from `into_raw`, and is taken back once.
        let late = unsafe { Weak::from_raw(late.into_raw()) };
        assert!(early.upgrade().is_none() && late.clone().upgrade().is_none());
        assert_eq!((late.strong_count(), late.weak_count()), (0, 0));
        assert_drops(0, || drop((early, late)));
    }
    for_each_layout!(check);
}

#[test]
fn a_weak_handle_outlives_a_value_that_was_moved_out_or_never_made() {
    fn check<T: Sample + Copy>(value: T) {
        let mut object = Retained::new(value);
        let mut weaks = vec![Retained::downgrade(&object)];
        Retained::make_mut(&mut object).check();
        weaks.push(Retained::downgrade(&object));
        Retained::into_inner(object).unwrap().check();
        panic_message(|| {
            Retained::new_cyclic(|me| {
                weaks.push(me.clone());
                quiet_panic("never made")
            });
        });
        assert!(weaks.iter().all(|weak| weak.upgrade().is_none()));
    }
    for_each_layout!(check);
}

#[test]
fn a_dangling_weak_handle_of_any_layout_unsizes() {
    fn check<T: Sample>(_: T) {
        let weak = unsize!(Weak::<T>::new() => dyn Sample);
        assert!(weak.upgrade().is_none() && weak.ptr_eq(&weak.clone()));
        assert_eq!(unsize!(Weak::<[T; 2]>::new() => [T]).strong_count(), 0);
    }
    for_each_layout!(check);
}

#[test]
fn every_layout_lives_in_a_pool_until_it_drains() {
    fn check<T: Sample + Copy>(value: T) {
        let pool = AutoreleasePool::new();
        let erased = || unsize!(Retained::new(Counted(value)) => dyn Sample);
        assert_drops(0, || {
            pool.alloc(Counted(value)).check();
            pool.alloc_copy(value).check();
            pool.alloc_slice_copy(&[value; 2])[1].check();
            pool.add(Retained::<[_]>::from([Counted(value)]))[0].check();
            pool.add(erased()).check();
            erased().autorelease().check();
        });
        let kept = pool.add(erased()).retain();
        assert_drops(4, || pool.drain());
        kept.check();
        assert_drops(1, || drop(kept));
    }
    for_each_layout!(check);
}

/// A pool releases a value with no destructor without knowing its type.
#[test]
fn a_weak_handle_outlives_a_pooled_value_of_any_layout() {
    fn check<T: Sample + Copy>(value: T) {
        let (one, none, two) = AutoreleasePool::scope(|pool| {
            let one = Retained::downgrade(&pool.alloc_copy(value).retain());
            let none = Retained::downgrade(&pool.alloc_slice_copy::<T>(&[]).retain());
            let two = Retained::downgrade(&pool.alloc_slice_copy(&[value; 2]).retain());
            (unsize!(one => dyn Sample), none, two)
        });
        assert!(one.upgrade().is_none() && none.upgrade().is_none() && two.upgrade().is_none());
    }
    for_each_layout!(check);
}

#[test]
fn unsizing_keeps_the_object_and_its_counts() {
    let array = Retained::new([1, 2, 3]);
    let weak = unsize!(Retained::downgrade(&array) => [i32]);
    let slice = unsize!(array.retain() => [i32]);
    assert_eq!((slice.as_ptr(), slice.len()), (array.as_ptr(), 3));
    assert_eq!((weak.strong_count(), weak.weak_count()), (2, 1));
}

#[test]
fn unsizing_reaches_closures_borrowed_values_and_struct_tails() {
    let step = 2;
    let add = unsize!(Retained::new(|number: i32| number + step) => dyn Fn(i32) -> i32);
    assert_eq!(add(1), 3);

    let cell = unsize!(Retained::new(RefCell::new(0..3)) => RefCell<dyn Iterator<Item = u8>>);
    assert_eq!(cell.borrow_mut().nth(2), Some(2));
}

#[test]
fn unsizing_evaluates_its_operand_once() {
    let drops = Drops::new();
    with_pool(|| drop(unsize!(Retained::new(drops.probe(1)) => dyn Any).autorelease()));
    assert_eq!(drops.ids(), [1]);
}

/// Writes its pieces one at a time.
struct Pieces<'a>(&'a [&'a str]);

impl Display for Pieces<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|piece| f.write_str(piece))
    }
}

#[test]
fn alloc_fmt_is_exact_wherever_a_text_crosses_its_buffer() {
    let text: String = ('!'..='~').cycle().take(600).collect();
    let mut pool = AutoreleasePool::new();
    for len in (0..40).chain(250..263).chain([511, 512, 513, 600]) {
        for cut in 0..=len {
            let pieces = Pieces(&["", &text[..cut], "", &text[cut..len], ""]);
            assert_eq!(*pool.alloc_fmt(format_args!("{pieces}")), text[..len]);
        }
        pool.clear();
    }
}

#[test]
fn alloc_fmt_keeps_a_short_piece_after_one_that_did_not_fit() {
    let (start, long) = ("a".repeat(250), "b".repeat(10));
    let pieces = [&*start, &long, "c"];
    let pool = AutoreleasePool::new();
    assert_eq!(
        *pool.alloc_fmt(format_args!("{}", Pieces(&pieces))),
        pieces.concat()
    );
}

#[test]
fn alloc_fmt_keeps_a_character_that_straddles_its_buffer_whole() {
    let pool = AutoreleasePool::new();
    for width in 250..260 {
        let text = format_args!("{:width$}{}", "", '🦀');
        assert_eq!(*pool.alloc_fmt(text), text.to_string());
    }
    assert_eq!(&*pool.alloc_fmt(format_args!("a literal")), "a literal");
}

#[test]
fn alloc_fmt_allows_a_value_that_formats_into_the_same_pool() {
    let pool = AutoreleasePool::new();
    let inner = fmt::from_fn(|f| f.write_str(&pool.alloc_fmt(format_args!("{:300}", 1))));
    assert_eq!(pool.alloc_fmt(format_args!("<{inner}>")).len(), 302);
    assert_eq!(pool.len(), 2);
}

#[test]
fn alloc_fmt_panics_and_adds_nothing_if_formatting_fails() {
    let pool = AutoreleasePool::new();
    let failing = fmt::from_fn(|_| Err(fmt::Error));
    let message = panic_message(|| _ = pool.alloc_fmt(format_args!("{:300}{failing}", 1)));
    assert!(message.contains("returned an error"), "{message}");
    assert!(pool.is_empty());
}
