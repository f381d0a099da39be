//! Operations in which each output depends on one element of each input.

mod arithmetic;
mod call;
mod copy;
mod mask;
mod operators;
mod snake;

pub(crate) use call::{Call, Input};
pub use mask::Comparand;
