//! The compiled part of the Python package. `warpsmith/_native.pyi` lists what it offers.
//!
//! An operator [borrows](argument) its tensors for one [call], and gives the result to their library.

mod argument;
mod call;
mod devices;
mod failure;
mod handle;
mod known;
mod operand;
mod operators;
mod torch;
mod types;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::devices::{after_fork, device_count, synchronize};
    #[pymodule_export]
    use crate::handle::Handle;
    #[pymodule_export]
    use crate::operators::{
        attention::attention,
        binary::{binary, choose},
        convolution::convolution,
        matmul::{linear, matmul},
        normalize::{group_norm, norm, softmax},
        reduce::reduce,
        unary::{cast, snake, unary},
    };
}
