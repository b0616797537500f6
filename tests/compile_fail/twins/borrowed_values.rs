use std::cell::Cell;

use autorelease::{AutoreleasePool, Object, Retained};

fn alloc() {
    let name = String::new();
    AutoreleasePool::new().alloc(vec![name]);
}

fn add() {
    let name = String::new();
    AutoreleasePool::new().add(Retained::new(vec![name]));
}

fn autorelease() {
    let name = String::new();
    Retained::new(vec![name]).autorelease();
}

fn try_autorelease() {
    let name = String::new();
    let _ = Retained::new(vec![name]).try_autorelease();
}

fn alloc_copy() {
    let name = String::new();
    AutoreleasePool::new().alloc_copy(&name);
}

fn alloc_slice_copy() {
    let name = String::new();
    AutoreleasePool::new().alloc_slice_copy(&[&name]);
}

fn stored_after_the_alloc() {
    let pool = AutoreleasePool::new();
    let name = "";
    pool.alloc(Cell::new("")).set(name);
}

fn read_after_its_referent() {
    let pool = AutoreleasePool::new();
    let name = String::new();
    let copy = pool.alloc_copy(&name).retain();
    let _len = copy.len();
    drop(copy);
    drop(name);
}

pub fn main() {
    alloc();
    add();
    autorelease();
    try_autorelease();
    alloc_copy();
    alloc_slice_copy();
    stored_after_the_alloc();
    read_after_its_referent();
}
