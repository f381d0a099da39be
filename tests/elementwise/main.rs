//! Elementwise operations, casts, copies, Snake and fused expressions.

mod accuracy;
mod fusion;
mod large;
mod layouts;
mod masks;
