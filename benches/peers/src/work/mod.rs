//! The workloads that more than one topic runs.

pub mod interpreter;
pub mod nodes;
pub mod objects;
pub mod persistent;
pub mod sharing;
pub mod temporaries;

use std::hint::black_box;

/// The usual payload: 24 bytes.
pub type Record = [u64; 3];

pub trait Payload: Send + Sync + 'static {
    fn make(seed: usize) -> Self;
}

impl<const WORDS: usize> Payload for [u64; WORDS] {
    #[inline(always)]
    fn make(seed: usize) -> Self {
        [seed as u64; WORDS]
    }
}

/// A payload with a destructor that does nothing but cannot be left out.
pub struct WithDrop<T>(T);

impl<T: Payload> Payload for WithDrop<T> {
    #[inline(always)]
    fn make(seed: usize) -> Self {
        Self(T::make(seed))
    }
}

impl<T> Drop for WithDrop<T> {
    #[inline]
    fn drop(&mut self) {
        black_box(&self.0);
    }
}

/// A string of 5 to 36 bytes.
#[inline(always)]
pub fn text(seed: usize) -> &'static str {
    &"GET /api/v2/users/1138/orders?page=3&sort=date"[..5 + seed * 7 % 32]
}

/// Picks numbers below a limit. The same seed gives every side the same ones.
pub fn random(seed: u64) -> impl FnMut(usize) -> usize {
    let mut generator = fastrand::Rng::with_seed(seed);
    move |below| generator.usize(..below)
}
