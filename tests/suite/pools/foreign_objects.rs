//! Counted types other than `Retained` in pools: an intrusive one, `Arc` and `Rc`.

use std::cell::Cell;
use std::fmt::Debug;
use std::ops::Deref;
use std::ptr::{self, NonNull};
use std::rc::Rc;
use std::sync::Arc;

use autorelease::{AutoreleasePool, Object, Pooled, with_pool};

use crate::common::{Drops, Probe, on_drop, panic_message, quiet_panic};

/// The calls that an object has had, as `(retains, releases)`.
type Calls = Rc<Cell<(usize, usize)>>;

/// An object that keeps its own count, as a COM or GLib object does.
struct Widget {
    count: Cell<usize>,
    calls: Calls,
    probe: Probe,
}

/// `Extra` sets the handle's size and alignment, and must reach every call intact.
struct Handle<Extra: Pattern>(NonNull<Widget>, Extra);

trait Pattern: Copy + Debug + PartialEq + 'static {
    const VALUE: Self;
}

#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(align(64))]
struct Aligned(u8);

impl Pattern for () {
    const VALUE: Self = ();
}
impl Pattern for u8 {
    const VALUE: Self = 0xa5;
}
impl Pattern for usize {
    const VALUE: Self = usize::MAX / 3;
}
impl Pattern for [usize; 4] {
    const VALUE: Self = [1, 2, 3, 4];
}
impl Pattern for Aligned {
    const VALUE: Self = Aligned(7);
}

impl<Extra: Pattern> Handle<Extra> {
    fn new(probe: Probe) -> (Self, Calls) {
        let (count, calls) = (Cell::new(1), Calls::default());
        let widget = Box::leak(Box::new(Widget {
            count,
            calls: calls.clone(),
            probe,
        }));
        (Self(widget.into(), Extra::VALUE), calls)
    }
}

impl<Extra: Pattern> Deref for Handle<Extra> {
    type Target = Widget;

    fn deref(&self) -> &Widget {
        assert!(ptr::from_ref(self).is_aligned());
        assert_eq!(self.1, Extra::VALUE);
        // SAFETY: the handle's count keeps the widget.
        unsafe { self.0.as_ref() }
    }
}

impl<Extra: Pattern> Drop for Handle<Extra> {
    fn drop(&mut self) {
        self.calls
            .update(|(retains, releases)| (retains, releases + 1));
        self.count.update(|count| count - 1);
        if self.count.get() == 0 {
            // SAFETY: it came from a box, and this was the last handle.
            drop(unsafe { Box::from_raw(self.0.as_ptr()) });
        }
    }
}

// SAFETY: a handle is plain bytes that hold one count of a boxed widget.
unsafe impl<Extra: Pattern> Object for Handle<Extra> {
    fn retain(this: &Self) -> Self {
        this.calls
            .update(|(retains, releases)| (retains + 1, releases));
        this.count.update(|count| count + 1);
        Self(this.0, this.1)
    }

    fn retain_count(this: &Self) -> usize {
        this.count.get()
    }
}

/// Declares a test that runs for handles of one word, two with and without padding, and more.
macro_rules! for_every_width {
    ($(fn $name:ident<$extra:ident>() $body:block)*) => {$(
        #[test]
        fn $name() {
            fn run<$extra: Pattern>() $body
            run::<()>();
            run::<u8>();
            run::<usize>();
            run::<[usize; 4]>();
            run::<Aligned>();
        }
    )*};
}

for_every_width! {
    fn an_autorelease_costs_no_retain_and_one_release_at_the_drain<Extra>() {
        let drops = Drops::new();
        let (handle, calls) = Handle::<Extra>::new(drops.probe(1));
        with_pool(|| {
            let handle = handle.autorelease();
            assert_eq!((handle.probe.id, handle.retain_count()), (1, 1));
            drop(handle);
            assert_eq!(calls.get(), (0, 0));
        });
        assert_eq!((calls.get(), drops.ids()), ((0, 1), vec![1]));
    }

    fn a_pooled_borrow_touches_no_count_and_survives_the_pools_growth<Extra>() {
        let (handle, calls) = Handle::<Extra>::new(Drops::new().probe(1));
        let address = ptr::from_ref::<Widget>(&handle);
        AutoreleasePool::scope(|pool| {
            let copies = [pool.add(handle); 3];
            (0..1_000).for_each(|n| _ = pool.alloc(n));
            assert!(copies.iter().all(|&copy| ptr::eq(Pooled::get(copy), address)));
            assert_eq!((copies[0].retain_count(), calls.get()), (1, (0, 0)));
        });
        assert_eq!(calls.get(), (0, 1));
    }

    fn a_retained_foreign_object_outlives_its_pool<Extra>() {
        let drops = Drops::new();
        let (handle, calls) = Handle::<Extra>::new(drops.probe(1));
        let kept = AutoreleasePool::scope(|pool| pool.add(handle).retain().autorelease().retain());
        assert_eq!((calls.get(), Object::retain_count(&kept)), ((2, 2), 1));
        Object::release(kept);
        assert_eq!((calls.get(), drops.ids()), ((2, 3), vec![1]));
    }

    fn a_foreign_handle_past_the_drain_or_with_no_pool_releases_once<Extra>() {
        let (handle, calls) = Handle::<Extra>::new(Drops::new().probe(1));
        let handle = handle.try_autorelease().err().unwrap().into_inner();
        let late = with_pool(|| Object::retain(&handle).autorelease());
        let poolless = handle.autorelease();
        assert_eq!(calls.get(), (1, 0));
        drop((late, poolless));
        assert_eq!(calls.get(), (1, 2));
    }
}

#[test]
fn one_drain_releases_every_kind_of_handle_newest_first() {
    let drops = Drops::new();
    AutoreleasePool::scope(|pool| {
        pool.add(Handle::<()>::new(drops.probe(6)).0);
        Arc::new(drops.probe(5)).autorelease();
        Handle::<[usize; 4]>::new(drops.probe(4)).0.autorelease();
        pool.alloc(drops.probe(3));
        pool.add(Rc::<[_]>::from([drops.probe(2)]));
        pool.add(Handle::<Aligned>::new(drops.probe(1)).0);
        assert_eq!(pool.len(), 6);
    });
    assert_eq!(drops.ids(), [1, 2, 3, 4, 5, 6]);
}

#[test]
fn arc_and_rc_work_in_pools_sized_or_not() {
    fn check<O: Object<Target: Debug> + 'static>(object: O) {
        let shown = format!("{:?}", &*object);
        AutoreleasePool::scope(|pool| {
            let lent = pool.add(Object::retain(&object));
            let held = lent.retain().autorelease();
            assert_eq!((lent.retain_count(), held.retain_count()), (3, 3));
            assert_eq!([format!("{lent:?}"), format!("{held:?}")], [&*shown; 2]);
        });
        assert_eq!(Object::retain_count(&object), 1);
    }
    check(Arc::new(1));
    check(Arc::<str>::from("two"));
    check(Arc::new(3) as Arc<dyn Debug>);
    check(Rc::new(Cell::new(4)));
    check(Rc::<[u8]>::from([5, 6]));
    check(Rc::new(7) as Rc<dyn Debug>);
}

#[test]
fn a_foreign_release_that_panics_does_not_stop_the_drain() {
    let drops = Drops::new();
    let pool = AutoreleasePool::new();
    pool.add(Rc::new(drops.probe(1)));
    pool.add(Rc::new(on_drop(|| quiet_panic("second"))));
    Arc::new(on_drop(|| quiet_panic("first"))).autorelease();
    assert_eq!(panic_message(|| pool.drain()), "first");
    assert_eq!(drops.ids(), [1]);
}

#[test]
fn the_trait_hides_none_of_the_values_own_methods() {
    struct Semaphore;
    impl Semaphore {
        fn release(&self) -> &str {
            "a permit"
        }
    }
    assert_eq!(Arc::new(Semaphore).release(), "a permit");
    assert_eq!(autorelease::Retained::new(Semaphore).release(), "a permit");
}
