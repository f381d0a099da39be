//! Operations in which each output depends on one element of each input.

mod arithmetic;
mod call;
mod copy;
mod operators;
mod snake;

pub(crate) use call::{Call, Input};
pub(crate) use operators::{scalar_on_the_left, scalar_on_the_right};
