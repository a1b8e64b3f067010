//! The simulated world, on whose likeness to GitHub many other tests rest, and the demo.

mod demo;
mod world;
