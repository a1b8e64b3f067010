//! Cheap polling of GitHub, and typed writes to it.
