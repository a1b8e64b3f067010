//! A simulated world, for the demo and the tests.
