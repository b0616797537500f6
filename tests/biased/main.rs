//! Biased counts. They have a binary of their own because `biased::enable` cannot be undone.
//!
//! A bias belongs to a thread, and each test has its own, so most can share the process.
#![cfg(all(feature = "biased", target_os = "linux"))]

#[path = "../suite/common/mod.rs"]
mod common;
mod owner;
#[cfg(all(target_env = "gnu", not(autorelease_check)))]
mod plugins;
mod process;
mod revocation;
#[cfg(not(autorelease_emulated))]
mod sandbox;
mod stress;

use autorelease::{Retained, biased};

/// The plugin's allocator, so that each can free the other's blocks.
#[global_allocator]
static ALLOCATOR: common::allocator::Checking = common::allocator::Checking;

/// Makes an object, and checks that it is biased to this thread.
#[track_caller]
fn new_biased<T>(value: T) -> Retained<T> {
    biased::enable().unwrap();
    let object = Retained::new(value);
    assert!(biased::is_biased(&object));
    object
}

/// Has another thread clone the object, which revokes this thread's tag.
fn revoke<T: Send + Sync>(object: &Retained<T>) {
    common::on_thread(|| drop(object.clone()));
}
