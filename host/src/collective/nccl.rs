//! The few functions of NCCL that we call, loaded at run time.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::LazyLock;

use cudarc::driver::sys::CUstream;
use libloading::Library;
use warpsmith_device::DType;

use crate::{Error, Result, Unavailable};

pub(super) const ID_BYTES: usize = 128;
pub(super) const SUM: c_int = 0;

/// NCCL's `ncclUniqueId`.
#[repr(C)]
pub(super) struct UniqueId(pub [u8; ID_BYTES]);

pub(super) type Comm = *mut c_void;
type Status = c_int;

/// Device addresses are declared as the 64-bit numbers that they are.
pub(super) struct Nccl {
    pub get_unique_id: unsafe extern "C" fn(*mut UniqueId) -> Status,
    pub comm_init_rank: unsafe extern "C" fn(*mut Comm, c_int, UniqueId, c_int) -> Status,
    pub comm_destroy: unsafe extern "C" fn(Comm) -> Status,
    pub all_reduce: unsafe extern "C" fn(u64, u64, usize, c_int, c_int, Comm, CUstream) -> Status,
    pub all_gather: unsafe extern "C" fn(u64, u64, usize, c_int, Comm, CUstream) -> Status,
    get_error_string: unsafe extern "C" fn(Status) -> *const c_char,
    _library: Library,
}

impl Nccl {
    pub fn get() -> Result<&'static Self> {
        static NCCL: LazyLock<Result<Nccl, libloading::Error>> = LazyLock::new(Nccl::load);
        NCCL.as_ref().map_err(|error| {
            let detail = std::error::Error::source(error).unwrap_or(error);
            Unavailable::NoNccl { cause: detail.to_string() }.into()
        })
    }

    fn load() -> Result<Self, libloading::Error> {
        // SAFETY: the signatures are those of nccl.h, version 2, and the library stays loaded.
        unsafe {
            let library = Library::new("libnccl.so.2")?;
            Ok(Self {
                get_unique_id: *library.get("ncclGetUniqueId")?,
                comm_init_rank: *library.get("ncclCommInitRank")?,
                comm_destroy: *library.get("ncclCommDestroy")?,
                all_reduce: *library.get("ncclAllReduce")?,
                all_gather: *library.get("ncclAllGather")?,
                get_error_string: *library.get("ncclGetErrorString")?,
                _library: library,
            })
        }
    }

    pub fn check(&self, call: &'static str, status: Status) -> Result<()> {
        if status == 0 {
            return Ok(());
        }
        // SAFETY: NCCL gives a static C string for every status.
        let cause = unsafe { CStr::from_ptr((self.get_error_string)(status)) };
        Err(Error::Driver { call, cause: cause.to_string_lossy().into_owned() })
    }
}

/// NCCL's `ncclDataType_t`.
pub(super) fn data_type(dtype: DType) -> c_int {
    match dtype {
        DType::I32 => 2,
        DType::I64 => 4,
        DType::F16 => 6,
        DType::F32 => 7,
        DType::BF16 => 9,
        _ => unreachable!("{dtype} is not an element type"),
    }
}
