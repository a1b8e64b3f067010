//! From what a forge reports to the engine's facts.
