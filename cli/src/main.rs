//! The `warpsmith` binary.
fn main() {}
