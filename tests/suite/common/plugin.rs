//! Loading a shared library that has its own copy of the crate.

#[path = "../../plugin/api.rs"]
pub mod api;

use std::fs;
use std::path::PathBuf;

use libloading::Library;

use self::api::Api;

/// A copy of the library under a name of its own, so that the loader takes it for a new one.
pub struct File(PathBuf);

impl File {
    pub fn new(name: &str) -> Self {
        let built = std::env::current_exe().unwrap();
        let built = built.with_file_name("libtest_plugin.so");
        let copy = built.with_file_name(format!("plugin-{}-{name}.so", std::process::id()));
        fs::copy(built, &copy).unwrap();
        Self(copy)
    }

    /// The functions may be called only while the library is loaded.
    pub fn load(&self) -> (Library, Api) {
        // SAFETY: it is `test_plugin`, built with this binary, and the symbol has that type.
        unsafe {
            let library = Library::new(&self.0).unwrap();
            let api = **library.get::<*const Api>(b"TEST_PLUGIN_API").unwrap();
            (library, api)
        }
    }

    pub fn is_loaded(&self) -> bool {
        let mappings = fs::read_to_string("/proc/self/maps").unwrap();
        mappings.contains(self.0.file_name().unwrap().to_str().unwrap())
    }
}

impl Drop for File {
    fn drop(&mut self) {
        fs::remove_file(&self.0).unwrap();
    }
}
