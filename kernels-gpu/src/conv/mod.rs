//! Convolutions.

pub mod direct;
mod output;
mod view;

pub use output::Output;
pub use view::{Floats, Images, Weight};
