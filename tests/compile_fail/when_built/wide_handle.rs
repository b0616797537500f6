use std::ops::Deref;
use std::sync::Arc;

use autorelease::{DetachedPool, Object};

/// A handle of two words to a target that one word can point at.
#[derive(Clone)]
struct Second(Arc<[u8]>);

impl Deref for Second {
    type Target = u8;

    fn deref(&self) -> &u8 {
        &self.0[1]
    }
}

// SAFETY: it is an `Arc`, and its target is inside the `Arc`'s.
unsafe impl Object for Second {
    fn retain(this: &Self) -> Self {
        this.clone()
    }

    fn retain_count(this: &Self) -> usize {
        Arc::strong_count(&this.0)
    }
}

fn main() {
    let pool = DetachedPool::new();
    assert_eq!(*pool.try_add(Second(Arc::new([1, 2]))).unwrap(), 2);
}
