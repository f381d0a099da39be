//! Stands in for the driver, NCCL and cuBLAS, with 64 MiB of host memory as the GPU's.
//!
//! A stream does its work as late as the documentation allows, and kernels do nothing.

#![allow(non_snake_case, unreachable_code, unsafe_op_in_unsafe_fn)]

/// Exports C functions that return a status: 0, unless the body returns another.
macro_rules! export {
    ($(fn $name:ident($($argument:ident: $ty:ty),*) $body:block)+) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $ty),*) -> i32 {
            $body;
            0
        }
    )+};
}

/// Exports C functions that ignore their arguments, and succeed.
macro_rules! succeed {
    ($($name:ident)+) => { export!($(fn $name() {})+); };
}

mod cuda;
mod nccl;

succeed!(cublasCreate_v2 cublasSetMathMode cublasSetStream_v2 cublasSetWorkspace_v2);
succeed!(cublasGemmStridedBatchedEx);

export! {
    fn cublasGetProperty(_which: i32, value: &mut i32) { *value = 12 }
    fn cublasGetVersion_v2(_handle: usize, version: &mut i32) { *version = 120_304 }
}
