//! Runs, their steps, the working-copy queue and their processes.
