//! What the `diagnostics` feature reports.

mod census;
mod leak_checks;
mod over_release;
mod pool_dumps;
mod zombies;
