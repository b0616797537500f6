//! The cycle collector.

mod bounds;
mod cycle_reports;
mod destructors;
#[cfg(unix)]
mod fork;
mod graphs;
mod last_release;
mod ring;
mod schedule;
mod stress;
mod trace_fields;
mod tracked_objects;
mod wrong_traces;
