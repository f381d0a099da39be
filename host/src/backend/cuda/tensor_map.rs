//! TMA descriptors.

use std::ffi::c_void;

use cudarc::driver::sys::CUtensorMapDataType::*;
use cudarc::driver::sys::CUtensorMapSwizzle::*;
use cudarc::driver::sys::{
    self, CUtensorMapFloatOOBfill, CUtensorMapInterleave, CUtensorMapL2promotion,
};
use warpsmith_device::tma::{Swizzle, TensorMap, TensorMapSpec, TmaElement};

use super::Context;
use super::driver::describe;
use crate::{Error, Result};

/// The driver encodes at a multiple of 64 bytes.
#[repr(C, align(64))]
#[derive(Default)]
struct Aligned(TensorMap);

impl Context {
    pub fn tensor_map(&self, spec: &TensorMapSpec) -> Result<TensorMap> {
        let refuse = |cause: &str| Error::invalid("tensor_map", format!("{cause}: {spec:?}"));
        if !(1..=spec.shape.len()).contains(&spec.rank) {
            return Err(refuse("the rank must be 1 to 5"));
        }
        let element = match spec.element {
            TmaElement::Bits16 => CU_TENSOR_MAP_DATA_TYPE_UINT16,
            TmaElement::Bits32 => CU_TENSOR_MAP_DATA_TYPE_UINT32,
            TmaElement::Tf32 => CU_TENSOR_MAP_DATA_TYPE_TFLOAT32,
            _ => return Err(refuse("the element type is unknown")),
        };
        // Fetching 256 bytes for each miss helps a stream, but hurts rows that straddle cache lines.
        let promotion = match spec.strides[1].is_multiple_of(128) {
            true => CUtensorMapL2promotion::CU_TENSOR_MAP_L2_PROMOTION_L2_256B,
            false => CUtensorMapL2promotion::CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
        };
        let swizzle = match spec.swizzle {
            Swizzle::None => CU_TENSOR_MAP_SWIZZLE_NONE,
            Swizzle::Bytes32 => CU_TENSOR_MAP_SWIZZLE_32B,
            Swizzle::Bytes64 => CU_TENSOR_MAP_SWIZZLE_64B,
            Swizzle::Bytes128 => CU_TENSOR_MAP_SWIZZLE_128B,
            _ => return Err(refuse("the swizzle is unknown")),
        };
        self.bind()?;
        let mut map = Aligned::default();
        // SAFETY: `map` has the size and alignment of a descriptor, and the arrays cover the rank.
        let status = unsafe {
            sys::cuTensorMapEncodeTiled(
                (&raw mut map).cast(),
                element,
                spec.rank as u32,
                spec.address as *mut c_void,
                spec.shape.as_ptr(),
                spec.strides[1..].as_ptr(),
                spec.tile.as_ptr(),
                [1; 5].as_ptr(),
                CUtensorMapInterleave::CU_TENSOR_MAP_INTERLEAVE_NONE,
                swizzle,
                promotion,
                CUtensorMapFloatOOBfill::CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
            )
        };
        status.result().map_err(|error| refuse(&describe(error)))?;
        Ok(map.0)
    }
}
