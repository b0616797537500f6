//! Objects that stay on the thread that made them.

use autorelease::biased::{self, is_biased};
use autorelease::{AutoreleasePool, Object, Retained, Slot, with_pool};

use crate::common::{Drops, alone, on_thread};
use crate::new_biased;

#[test]
fn nothing_is_biased_until_enable_is_called() {
    alone(|| {
        let before = Retained::new(0);
        assert!(!is_biased(&before));
        assert!(!on_thread(|| is_biased(&Retained::new(0))));
        on_thread(|| biased::enable().unwrap());
        assert!(!is_biased(&before));
        assert!(is_biased(&Retained::new(0)));
        assert!(on_thread(|| is_biased(&Retained::new(0))));
    });
}

#[test]
fn each_kind_of_value_is_born_biased() {
    new_biased(());
    assert!(is_biased(&Retained::<str>::from("text")));
    assert!(is_biased(&Retained::<[u8]>::from(vec![0; 100_000])));
    assert!(is_biased(&Retained::<[u32]>::from_iter(0..3)));
    assert!(is_biased(&Retained::<u64>::new_uninit()));
    assert!(is_biased(&Retained::<[u64]>::new_zeroed_slice(3)));
}

#[test]
fn the_count_is_exact_and_the_last_release_drops() {
    let drops = Drops::new();
    let object = new_biased(drops.probe(1));
    let mut clones = vec![object.clone(); 5];
    while clones.pop().is_some() {
        assert_eq!(object.retain_count(), clones.len() + 1);
    }
    assert!(is_biased(&object) && drops.ids().is_empty());
    drop(object);
    assert_eq!(drops.ids(), [1]);
}

#[test]
fn writing_and_unwrapping_keep_the_bias() {
    let mut object = new_biased(1);
    let other = object.clone();
    assert_eq!(Retained::get_mut(&mut object), None);
    let mut object = Retained::try_unwrap(object).unwrap_err();
    *Retained::make_mut(&mut object) = 2;
    assert!(is_biased(&object) && is_biased(&other));
    assert_eq!(Retained::into_inner(other.clone()), None);
    assert_eq!(Retained::into_inner(other), Some(1));
    assert_eq!(Retained::try_unwrap(object), Ok(2));
}

#[test]
fn pools_release_biased_objects_with_and_without_drop_glue() {
    let drops = Drops::new();
    let (number, probe) = (new_biased(1), new_biased(drops.probe(1)));
    with_pool(|| {
        let pool = AutoreleasePool::new();
        pool.add(number.clone());
        pool.add(new_biased(2));
        probe.clone().autorelease();
        new_biased(drops.probe(2)).autorelease();
        assert_eq!((number.retain_count(), probe.retain_count()), (2, 2));
    });
    assert_eq!((number.retain_count(), probe.retain_count()), (1, 1));
    assert!(is_biased(&number) && is_biased(&probe));
    assert_eq!(drops.ids(), [2]);
}

#[test]
fn a_full_count_makes_only_that_object_shared() {
    let (object, bystander) = (new_biased(0), new_biased(0));
    let mut clones = vec![object.clone(); 2047];
    assert!(is_biased(&object));
    clones.push(object.clone());
    assert!(!is_biased(&object) && is_biased(&bystander));
    assert_eq!(object.retain_count(), 2049);
    clones.clear();
    assert_eq!(Retained::try_unwrap(object), Ok(0));
}

#[test]
fn a_weak_makes_only_that_object_shared() {
    let (object, bystander) = (new_biased(1), new_biased(0));
    let other = object.clone();
    assert_eq!(Retained::weak_count(&object), 0);
    let weak = Retained::downgrade(&object);
    assert!(!is_biased(&object) && is_biased(&bystander));
    assert_eq!((weak.strong_count(), weak.weak_count()), (2, 1));
    drop((object, other));
    assert_eq!(weak.upgrade(), None);
}

#[test]
fn a_slot_makes_only_its_objects_shared() {
    let (first, second, bystander) = (new_biased(1), new_biased(2), new_biased(0));
    let slot = Slot::new(first.clone());
    slot.set(second.clone());
    assert!(!is_biased(&first) && !is_biased(&second));
    slot.set(new_biased(3));
    let wide = Slot::<str>::new("text".into());
    on_thread(|| assert_eq!((*slot.load(), &*wide.load()), (3, "text")));
    assert!(is_biased(&bystander), "a reader had to revoke");
}
