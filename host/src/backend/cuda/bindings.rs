//! The driver's functions that cudarc's choice of CUDA version would change.
//!
//! The program makes that choice. Before 12.0 cudarc lacks some, and from 12.8 on it calls one that
//! older drivers lack. These are as in CUDA 12.0, which every later driver serves.

use std::ffi::c_void;

use cudarc::driver::sys::{CUevent, CUfunction, CUresult, CUstream};
use libloading::Library;

#[derive(Clone, Copy)]
pub(super) struct Bindings {
    pub launch_kernel: unsafe extern "C" fn(
        config: &LaunchConfig,
        function: CUfunction,
        arguments: *mut *mut c_void,
        extra: *mut *mut c_void,
    ) -> CUresult,
    pub encode_tensor_map: unsafe extern "C" fn(
        map: *mut c_void,
        element: MapElement,
        rank: u32,
        address: u64,
        shape: *const u64,
        strides: *const u64,
        tile: *const u32,
        steps: *const u32,
        interleave: u32,
        swizzle: MapSwizzle,
        promotion: MapPromotion,
        fill: u32,
    ) -> CUresult,
    pub encode_pixel_map: unsafe extern "C" fn(
        map: *mut c_void,
        element: MapElement,
        rank: u32,
        address: u64,
        shape: *const u64,
        strides: *const u64,
        first: *const i32,
        overhang: *const i32,
        channels: u32,
        pixels: u32,
        steps: *const u32,
        interleave: u32,
        swizzle: MapSwizzle,
        promotion: MapPromotion,
        fill: u32,
    ) -> CUresult,
    pub elapsed_time:
        unsafe extern "C" fn(milliseconds: &mut f32, start: CUevent, end: CUevent) -> CUresult,
}

impl Bindings {
    /// # Safety
    /// `driver` is the CUDA driver.
    pub unsafe fn of(driver: &'static Library) -> Result<Self, libloading::Error> {
        // SAFETY: the caller's promise, and the signatures are those of cuda.h.
        unsafe {
            Ok(Self {
                launch_kernel: *driver.get("cuLaunchKernelEx")?,
                encode_tensor_map: *driver.get("cuTensorMapEncodeTiled")?,
                encode_pixel_map: *driver.get("cuTensorMapEncodeIm2col")?,
                elapsed_time: *driver.get("cuEventElapsedTime")?,
            })
        }
    }
}

#[repr(C)]
pub(super) struct LaunchConfig {
    pub blocks: [u32; 3],
    pub threads: [u32; 3],
    pub shared_bytes: u32,
    pub stream: CUstream,
    pub attributes: *const LaunchAttribute,
    pub attribute_count: u32,
}

#[repr(C, align(8))]
pub(super) struct LaunchAttribute {
    id: u32,
    padding: u32,
    value: [u32; 16],
}

impl LaunchAttribute {
    pub fn cluster_of(blocks: u32) -> Self {
        Self::new(4, &[blocks, 1, 1])
    }

    pub fn overlap_previous() -> Self {
        Self::new(6, &[1])
    }

    fn new(id: u32, words: &[u32]) -> Self {
        let mut value = [0; 16];
        value[..words.len()].copy_from_slice(words);
        Self { id, padding: 0, value }
    }
}

#[repr(u32)]
pub(super) enum MapElement {
    Bits16 = 1,
    Bits32 = 2,
    Tf32 = 11,
}

#[repr(u32)]
pub(super) enum MapSwizzle {
    None,
    Bytes32,
    Bytes64,
    Bytes128,
}

/// How much a miss in L2 fetches.
#[repr(u32)]
pub(super) enum MapPromotion {
    Bytes128 = 2,
    Bytes256 = 3,
}

pub(super) const NO_INTERLEAVE: u32 = 0;
pub(super) const FILL_WITH_ZEROS: u32 = 0;

/// cudarc's declarations are generated from cuda.h.
#[cfg(test)]
mod tests {
    use std::mem::transmute;
    use std::ptr::without_provenance_mut;

    use cudarc::driver::sys::CUlaunchAttributeID::*;
    use cudarc::driver::sys::CUtensorMapDataType::*;
    use cudarc::driver::sys::CUtensorMapL2promotion::*;
    use cudarc::driver::sys::CUtensorMapSwizzle::*;
    use cudarc::driver::sys::{self, CUlaunchAttribute, CUlaunchConfig};

    use super::*;

    #[test]
    fn a_launch_reads_as_in_the_header() {
        let attributes = [LaunchAttribute::cluster_of(9), LaunchAttribute::overlap_previous()];
        let ours = LaunchConfig {
            blocks: [1, 2, 3],
            threads: [4, 5, 6],
            shared_bytes: 7,
            stream: without_provenance_mut(8),
            attributes: attributes.as_ptr(),
            attribute_count: 2,
        };
        assert_eq!(size_of::<LaunchAttribute>(), size_of::<CUlaunchAttribute>());
        assert_eq!(align_of::<LaunchAttribute>(), align_of::<CUlaunchAttribute>());
        // SAFETY: the layouts agree, or the test fails; `attributes` is alive.
        unsafe {
            let it = transmute::<LaunchConfig, CUlaunchConfig>(ours);
            let sizes =
                [it.gridDimX, it.gridDimY, it.gridDimZ, it.blockDimX, it.blockDimY, it.blockDimZ];
            assert_eq!((sizes, it.sharedMemBytes), ([1, 2, 3, 4, 5, 6], 7));
            assert_eq!((it.hStream.addr(), it.numAttrs), (8, 2));
            let [cluster, overlap] = &*it.attrs.cast::<[CUlaunchAttribute; 2]>();
            assert_eq!(cluster.id, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION);
            let size = cluster.value.clusterDim;
            assert_eq!([size.x, size.y, size.z], [9, 1, 1]);
            assert_eq!(overlap.id, CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION);
            assert_eq!(overlap.value.programmaticStreamSerializationAllowed, 1);
        }
    }

    #[test]
    fn a_tensor_maps_options_are_numbered_as_in_the_header() {
        macro_rules! assert_same {
            ($($ours:expr => $theirs:expr,)*) => { $(assert_eq!($ours as u32, $theirs as u32);)* };
        }
        assert_same! {
            MapElement::Bits16 => CU_TENSOR_MAP_DATA_TYPE_UINT16,
            MapElement::Bits32 => CU_TENSOR_MAP_DATA_TYPE_UINT32,
            MapElement::Tf32 => CU_TENSOR_MAP_DATA_TYPE_TFLOAT32,
            MapSwizzle::None => CU_TENSOR_MAP_SWIZZLE_NONE,
            MapSwizzle::Bytes32 => CU_TENSOR_MAP_SWIZZLE_32B,
            MapSwizzle::Bytes64 => CU_TENSOR_MAP_SWIZZLE_64B,
            MapSwizzle::Bytes128 => CU_TENSOR_MAP_SWIZZLE_128B,
            MapPromotion::Bytes128 => CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
            MapPromotion::Bytes256 => CU_TENSOR_MAP_L2_PROMOTION_L2_256B,
            NO_INTERLEAVE => sys::CUtensorMapInterleave::CU_TENSOR_MAP_INTERLEAVE_NONE,
            FILL_WITH_ZEROS => sys::CUtensorMapFloatOOBfill::CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
        }
    }
}
