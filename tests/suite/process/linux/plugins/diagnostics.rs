//! Records that one copy of the crate writes and the other reads.

use autorelease::diagnostics::{check_leaks, live_objects};
use autorelease::{Retained, raw};

use super::{File, assert_frees_its_memory};
use crate::common::plugin::api::Value;
use crate::common::{alone, in_child, on_thread, panic_message};

/// Runs `body` in a process where every copy of the crate has zombies on.
fn with_zombies_everywhere(body: impl FnOnce()) {
    if let Some(child) = in_child(&[("AUTORELEASE_ZOMBIES", "1")], body) {
        assert!(child.status.success(), "{child:?}");
    }
}

#[test]
fn a_census_and_a_leak_check_see_a_death_in_the_other_copy() {
    alone(|| {
        let (_library, plugin) = File::new("census").load();
        let theirs = check_leaks(|| {
            (plugin.release)(Retained::new([1; 3]));
            (plugin.make)(2)
        });
        drop(theirs.unwrap());
        let ours = live_objects().of::<Value>().unwrap();
        assert_eq!((ours.live.objects, ours.total.objects), (0, 1));
    });
}

#[test]
fn a_zombie_tells_its_history_after_its_library_is_unloaded() {
    with_zombies_everywhere(|| {
        let file = File::new("zombie");
        let (library, plugin) = file.load();
        let [released, dropped] = on_thread(|| {
            [plugin.release, plugin.drop].map(|end| {
                let object = (plugin.make)(1);
                let weak = Retained::downgrade(&object);
                end(object);
                weak
            })
        });
        drop(library);
        assert!(!file.is_loaded());
        for (weak, death) in [
            (released, "by the release at tests/plugin/lib.rs:"),
            (dropped, "when its last handle was dropped"),
        ] {
            // SAFETY: the weak handle keeps the memory, and the call is refused.
            let message = panic_message(|| _ = unsafe { raw::retain_count(weak.as_ptr()) });
            for part in ["a dead [usize; 3]", "made at tests/plugin/lib.rs:", death] {
                assert!(message.contains(part), "{message}");
            }
        }
    });
}

#[test]
fn unloading_frees_the_librarys_zombies() {
    with_zombies_everywhere(|| {
        let file = File::new("quarantine");
        assert_frees_its_memory(|_| {
            let (library, plugin) = file.load();
            on_thread(|| (0..200).for_each(|n| (plugin.release)((plugin.make)(n))));
            drop(library);
            assert!(!file.is_loaded());
        });
    });
}
