//! `Slot` and `OptionSlot`.

mod steps;
mod stress;
mod threads;
