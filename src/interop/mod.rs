//! Other crates' traits, each behind the feature of that crate's name.

#[cfg(feature = "archery")]
pub(crate) mod archery;
#[cfg(feature = "serde")]
mod serde;
#[cfg(feature = "stable_deref_trait")]
mod stable_deref;
