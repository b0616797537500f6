//! The cycle collector.

mod cycle_reports;
mod destructors;
mod graphs;
mod schedule;
mod stress;
mod trace_fields;
mod tracked_objects;
