//! `Slot` and `OptionSlot`.

mod steps;
mod stress;
