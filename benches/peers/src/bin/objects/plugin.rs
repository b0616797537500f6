//! Calls into a shared library, where thread-locals cost more.

use std::mem::ManuallyDrop;

use libloading::{Library, library_filename};
use peers::{Suite, Timer, ours, peer, repeat};

/// Calls one of the functions in `plugin/lib.rs`.
fn call(name: &str) -> Timer<'static> {
    let path = std::env::current_exe()
        .unwrap()
        .with_file_name(library_filename("plugin"));
    // SAFETY: it is this package's own library, and loading it only sets up mimalloc.
    let library = ManuallyDrop::new(unsafe { Library::new(path) }.unwrap());
    // SAFETY: each of its exports has this type, and it is never unloaded.
    let function = unsafe {
        *library
            .get::<extern "C" fn(usize)>(name.as_bytes())
            .unwrap()
    };
    repeat(move || function(16))
}

pub fn compare(suite: &mut Suite) {
    // mimalloc's fastest form puts all of the plugin's thread-locals in glibc's small static
    // reserve, so the plugin loads only if that has been enlarged.
    if cfg!(target_env = "gnu") && std::env::var_os("GLIBC_TUNABLES").is_none() {
        return;
    }
    suite.section("Inside a shared library");
    suite.row("new + drop", 1, || {
        [ours(call("ours_one")), peer("triomphe", call("peer_one"))]
    });
    suite.row("alloc, 16 a pool", 16, || {
        [ours(call("ours_many")), peer("triomphe", call("peer_many"))]
    });
}
