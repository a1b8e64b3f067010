//! State, cache and history.
