//! Strong and weak handles, with the values that they can point at.

mod arc_parity;
mod conversions;
mod copy_on_write;
mod overflowing_lengths;
mod raw_counting;
mod retain_release;
mod thin;
mod trait_impls;
mod type_properties;
mod unusual_layouts;
