//! Judges warpsmith against an f64 reference and against case files.
//!
//! A [`Case`] is one call of one operation. It is read from a case file or built in code, runs on
//! any device through the library's public API, and is judged by a [`Reference`] that shares no
//! code with the library.
//!
//! This crate is an implementation detail of the `warpsmith` binary, and has no stable API.
//!
//! ```no_run
//! use warpsmith::{DType::BF16, Device};
//! use warpsmith_check::Case;
//!
//! Case::new("matmul")
//!     .random("lhs", BF16, [17, 33])
//!     .strided("rhs", BF16, [33, 9], [1, 40], 3)
//!     .arg("activation", "gelu")
//!     .assert_on(&Device::cpu());
//! ```

mod any_tensor;
mod array;
pub mod backends;
mod case;
pub mod conformance;
mod draw;
mod judge;
pub mod matrix;
pub mod operations;
mod reference;
mod runner;
pub mod spelling;
#[cfg(test)]
mod tests;

pub use any_tensor::CaseTensor;
pub use array::Array;
pub use case::{Case, CaseFiles, View, case_files, parse_dtype};
pub use draw::Draw;
pub use judge::{Accuracy, Outcome};
pub use reference::{BLOCK_FORMATS, BlockFormat, Expected, Reference};
pub use runner::Inputs;
pub use serde_json::json;
use warpsmith::DType;
pub use warpsmith::{AnyTensor, with_tensor};
#[doc(hidden)]
pub use warpsmith_device as device;

/// The floating-point types.
pub const FLOATS: [DType; 3] = [DType::F32, DType::F16, DType::BF16];

/// The integer types.
pub const INTEGERS: [DType; 3] = [DType::I32, DType::I64, DType::U8];

/// The types of an index tensor.
pub const INDICES: [DType; 2] = [DType::I32, DType::I64];
