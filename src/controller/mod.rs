//! The tick loop, which carries out decisions.
