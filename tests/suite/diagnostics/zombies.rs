//! Zombies. The mode is process-wide, so each test has a process of its own.

use std::collections::HashMap;
use std::thread;

use autorelease::diagnostics::{
    Zombies, assert_no_leaks, live_objects, set_zombie_limit, set_zombies,
};
use autorelease::{AutoreleasePool, DetachedPool, Object, Retained, Slot, raw, with_pool};

use crate::common::{Drops, alone, in_child, panic_message};

const ANNOUNCEMENT: &str = "autorelease: zombies are on";

fn with_zombies(body: impl FnOnce()) {
    alone(|| {
        set_zombies(true);
        body();
    });
}

fn quarantine() -> Zombies {
    live_objects().zombies.unwrap()
}

/// What a child writes to stderr when it runs `body` with the variable set. `None` in the child.
fn stderr_with(value: &str, body: impl FnOnce()) -> Option<String> {
    let child = in_child(&[("AUTORELEASE_ZOMBIES", value)], body)?;
    let errors = String::from_utf8_lossy(&child.stderr).into_owned();
    assert!(child.status.success(), "{value:?}: {errors}");
    Some(errors)
}

/// How a zombie says that it died.
fn death_of<T: ?Sized>(zombie: *const T) -> String {
    // SAFETY: the quarantine or a weak handle keeps the memory, and the call is refused.
    let message = panic_message(|| _ = unsafe { raw::retain_count(zombie) });
    message.split_once("\n  died ").expect(&message).1.into()
}

/// Asserts that an object which the expression kills blames this line, in these words.
macro_rules! dies_here {
    ($words:expr, |$object:ident| $kill:expr) => {{
        let $object = Retained::new(String::from("victim"));
        let pointer = Retained::as_ptr(&$object);
        let _ = $kill;
        assert_blames(&death_of(pointer), $words, line!());
    }};
}

const DROPPED: &str = "when its last handle was dropped";

#[track_caller]
fn assert_blames(death: &str, words: &str, line: u32) {
    assert!(death.starts_with(words), "{death}");
    // A drop's line comes from debug information, which a release build lacks.
    if words != DROPPED || cfg!(debug_assertions) {
        let named = [':', ','].map(|end| format!("{}:{line}{end}", file!()));
        assert!(named.iter().any(|site| death.contains(site)), "{death}");
    }
}

#[test]
fn the_variable_turns_zombies_on_and_the_mode_announces_itself_once() {
    for value in ["1", "true", "YES", "On"] {
        let body = || {
            drop((Retained::new(1), Retained::new(2)));
            set_zombies(true);
            assert_eq!(quarantine().objects, 2);
        };
        let Some(errors) = stderr_with(value, body) else {
            return;
        };
        assert_eq!(errors.matches(ANNOUNCEMENT).count(), 1, "{errors}");
    }
}

#[test]
fn the_variable_leaves_zombies_off_in_silence() {
    for value in ["", "0", "false", "NO", "off"] {
        let body = || assert!(live_objects().zombies.is_none());
        let errors = stderr_with(value, body).unwrap_or_default();
        assert!(!errors.contains("autorelease:"), "{errors}");
    }
}

#[test]
fn a_value_that_is_not_understood_gets_one_message() {
    let body = || {
        drop((Retained::new(1), Retained::new(2)));
        assert!(live_objects().zombies.is_none());
    };
    if let Some(errors) = stderr_with("maybe", body) {
        let message = "AUTORELEASE_ZOMBIES is \"maybe\"; set it to 1 or 0";
        assert_eq!(errors.matches(message).count(), 1, "{errors}");
    }
}

#[test]
fn threads_that_race_to_read_the_variable_announce_the_mode_once() {
    let body = || {
        let start = std::sync::Barrier::new(8);
        thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| drop((start.wait(), Retained::new(1))));
            }
        });
        assert_eq!(quarantine().objects, 8);
    };
    if let Some(errors) = stderr_with("1", body) {
        assert_eq!(errors.matches(ANNOUNCEMENT).count(), 1, "{errors}");
    }
}

#[test]
fn the_call_overrides_the_variable_and_announces_the_mode() {
    let body = || {
        let older = Retained::new(1);
        set_zombies(true);
        drop(older);
        assert_eq!(quarantine().objects, 1);
        set_zombies(false);
        assert!(live_objects().zombies.is_none());
        set_zombies(true);
        assert_eq!((quarantine().objects, quarantine().bytes), (0, 0));
    };
    if let Some(errors) = stderr_with("0", body) {
        assert_eq!(errors.matches(ANNOUNCEMENT).count(), 2, "{errors}");
    }
}

#[test]
fn every_manual_call_on_a_zombie_panics_with_its_type_and_lines() {
    with_zombies(|| {
        let (handle, made) = (Retained::<str>::from("a"), line!());
        let zombie = Retained::as_ptr(&handle);
        drop(handle);
        macro_rules! refused {
            ($verb:literal, $call:expr) => {
                // SAFETY: the quarantine keeps the memory, and the call is refused.
                let message = panic_message(|| _ = unsafe { $call });
                for part in [
                    format!("zombie: {} of a dead str\n", $verb),
                    format!("called at {}:{}:", file!(), line!()),
                    format!("made at {}:{made}:", file!()),
                ] {
                    assert!(message.contains(&part), "{message}");
                }
            };
        }
        refused!("retain", raw::retain(zombie));
        refused!("release", raw::release(zombie));
        refused!("autorelease", raw::autorelease(zombie));
        refused!("retain_count", raw::retain_count(zombie));
        refused!("from_raw", Retained::from_raw(zombie));
        refused!("retain", Retained::increment_strong_count(zombie));
        refused!("release", Retained::decrement_strong_count(zombie));
    });
}

#[test]
fn a_death_by_release_names_its_line() {
    with_zombies(|| {
        const BY: &str = "by the release at";
        dies_here!(BY, |it| Retained::release(it));
        dies_here!(BY, |it| Object::release(it));
        // SAFETY: the count from `into_raw`.
        dies_here!(BY, |it| unsafe { raw::release(Retained::into_raw(it)) });
    });
}

#[test]
fn a_death_in_a_drain_names_the_pool_and_the_entry() {
    with_zombies(|| {
        const IN: &str = "in the drain of the pool opened at";
        dies_here!(IN, |it| with_pool(|| drop(it.autorelease())));
        dies_here!(IN, |it| AutoreleasePool::new().add(it).len());

        let (pool, opened) = (DetachedPool::new(), line!());
        let (number, added) = (pool.alloc(1).retain(), line!());
        let zombie = Retained::as_ptr(&number);
        drop(number);
        thread::spawn(|| pool.drain()).join().unwrap();
        let death = death_of(zombie);
        let (pool, entry) = death.split_once(", where it was ").unwrap();
        assert_blames(pool, IN, opened);
        assert_blames(entry, "put at", added);
    });
}

#[test]
fn a_death_by_drop_names_its_line() {
    with_zombies(|| {
        dies_here!(DROPPED, |it| drop(it));
        dies_here!(DROPPED, |it| drop(vec![Some(it)]));
        dies_here!(DROPPED, |it| drop(with_pool(|| it.autorelease())));
        dies_here!(DROPPED, |it| Slot::new(it).set(Retained::default()));
    });
}

#[test]
fn a_death_by_moving_the_value_out_names_its_line() {
    with_zombies(|| {
        dies_here!(DROPPED, |it| Retained::into_inner(it));
        dies_here!(DROPPED, |it| Retained::try_unwrap(it));
        dies_here!(DROPPED, |it| Retained::unwrap_or_clone(it));
    });
}

#[test]
fn a_death_inside_a_hash_map_names_the_users_line() {
    with_zombies(|| dies_here!(DROPPED, |it| drop(HashMap::from([(1, it)]))));
}

#[test]
fn a_death_inside_other_objects_names_the_line_that_ended_the_outermost() {
    fn wrapped<T>(inner: T) -> Retained<Vec<Retained<Option<Box<T>>>>> {
        Retained::new(vec![Retained::new(Some(Box::new(inner)))])
    }
    with_zombies(|| {
        dies_here!(DROPPED, |it| Retained::release(Retained::new(it)));
        dies_here!(DROPPED, |it| drop(wrapped(wrapped(it))));
        dies_here!(DROPPED, |it| with_pool(|| drop(wrapped(it).autorelease())));
    });
}

#[test]
#[cfg(feature = "collect")]
fn a_death_in_a_collection_names_the_line_that_collected() {
    struct Node(autorelease::OptionSlot<Node>);
    autorelease::trace_fields!(Node { 0 });
    with_zombies(|| {
        let node = Retained::tracked(Node(None.into()));
        let zombie = Retained::as_ptr(&node);
        node.0.set(Some(node.retain()));
        drop(node);
        let (_, line) = (autorelease::collect::now(), line!());
        assert_blames(&death_of(zombie), DROPPED, line);
    });
}

#[test]
fn a_dead_object_with_a_weak_handle_is_caught_even_with_zombies_off() {
    alone(|| {
        set_zombies(false);
        let weak = Retained::downgrade(&Retained::new(1));
        assert_eq!(death_of(weak.as_ptr()), "while zombies were off");
    });
}

#[test]
fn zombies_are_dropped_on_time_and_counted_apart_from_leaks() {
    with_zombies(|| {
        let drops = Drops::new();
        assert_no_leaks(|| drop(Retained::new(drops.probe(1))));
        assert_eq!(drops.ids(), [1]);
        let census = live_objects();
        assert_eq!((census.live().objects, quarantine().objects), (0, 1));
        assert!(
            census
                .to_string()
                .contains("zombies are on: 1 dead objects")
        );
    });
}

#[test]
fn the_quarantine_is_capped_and_frees_the_oldest_first() {
    with_zombies(|| {
        const LIMIT: usize = 100_000;
        assert_eq!(quarantine().limit, 64 << 20);
        set_zombie_limit(LIMIT);
        Retained::release(Retained::new([0_u8; LIMIT / 2]));
        let mut newest = Vec::new();
        for number in 0..1_000 {
            let object = Retained::new(number);
            newest.push(Retained::as_ptr(&object));
            Retained::release(object);
            assert!(quarantine().bytes <= LIMIT);
        }
        let Zombies { objects, bytes, .. } = quarantine();
        assert!(objects > 10 && bytes + bytes / objects > LIMIT);
        for &zombie in newest.iter().rev().take(objects) {
            assert!(death_of(zombie).starts_with("by the release"));
        }

        Retained::release(Retained::<[u8]>::from(vec![0; LIMIT]));
        assert_eq!(
            quarantine().objects,
            objects,
            "one too large evicts nothing"
        );
        set_zombie_limit(0);
        assert_eq!((quarantine().objects, quarantine().bytes), (0, 0));
    });
}
