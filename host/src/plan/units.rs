//! Which part of a multiprocessor multiplies.

use warpsmith_device::dispatch::FloatType;

use crate::{Arch, Precision};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Units {
    Fma,
    TensorCores,
}

impl Units {
    /// The fastest that keep the precision's promise with one product for each term.
    pub fn new(float: FloatType, precision: Precision, arch: Arch) -> Self {
        let tensor_cores = match float {
            FloatType::F16 => true,
            FloatType::BF16 => arch >= Arch::Sm80,
            FloatType::F32 => arch >= Arch::Sm80 && precision == Precision::Tf32,
        };
        if tensor_cores { Self::TensorCores } else { Self::Fma }
    }
}
