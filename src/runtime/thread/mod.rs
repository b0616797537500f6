//! Each thread's state.
