//! The append-only record by which people steer the engine.
