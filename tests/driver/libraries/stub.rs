//! A toolkit's stub: it has the names of the driver, NCCL and cuBLAS, and none of their work.

macro_rules! refuse {
    ($($name:ident)+) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name() -> i32 {
            34 // CUDA_ERROR_STUB_LIBRARY
        }
    )+};
}

refuse!(cuInit cuDriverGetVersion ncclGetVersion cublasGetProperty cublasCreate_v2);
