//! The few functions of NCCL that we call, loaded at run time.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::sync::LazyLock;

use cudarc::driver::sys::CUstream;
use libloading::Library;
use warpsmith_device::DType;
use warpsmith_device::dispatch::ElementType;

use crate::backend::cuda::driver;
use crate::backend::cuda::library::{self, Refusal};
use crate::{Error, Result, Unavailable};

pub(super) const ID_BYTES: usize = 128;
pub(super) const SUM: c_int = 0;
pub(super) const IN_PROGRESS: Status = 7;

/// 2.14, the first with communicators that do not block.
const OLDEST_VERSION: c_int = 21_400;

/// Leaves a setting at NCCL's default.
const UNSET: c_int = c_int::MIN;

/// NCCL's `ncclUniqueId`.
#[repr(C)]
pub(super) struct UniqueId(pub [u8; ID_BYTES]);

/// NCCL's `ncclConfig_t`, as in version 2.17. Other versions go by its size and version.
#[repr(C)]
pub(super) struct Config {
    size: usize,
    magic: c_uint,
    version: c_uint,
    blocking: c_int,
    cluster_size_and_blocks: [c_int; 3],
    network: *const c_char,
}

impl Config {
    /// Calls then return at once, and only between calls may a communicator be aborted.
    pub const NONBLOCKING: Self = Self {
        size: size_of::<Self>(),
        magic: 0xcafe_beef,
        version: 21_700,
        blocking: 0,
        cluster_size_and_blocks: [UNSET; 3],
        network: std::ptr::null(),
    };
}

pub(super) type Comm = *mut c_void;
pub(super) type Status = c_int;

/// Device addresses are declared as the 64-bit numbers that they are.
pub(super) struct Nccl {
    pub get_unique_id: unsafe extern "C" fn(*mut UniqueId) -> Status,
    pub comm_init: unsafe extern "C" fn(*mut Comm, c_int, UniqueId, c_int, *mut Config) -> Status,
    pub comm_get_async_error: unsafe extern "C" fn(Comm, *mut Status) -> Status,
    pub comm_finalize: unsafe extern "C" fn(Comm) -> Status,
    pub comm_destroy: unsafe extern "C" fn(Comm) -> Status,
    pub comm_abort: unsafe extern "C" fn(Comm) -> Status,
    pub all_reduce: unsafe extern "C" fn(u64, u64, usize, c_int, c_int, Comm, CUstream) -> Status,
    pub all_gather: unsafe extern "C" fn(u64, u64, usize, c_int, Comm, CUstream) -> Status,
    get_error_string: unsafe extern "C" fn(Status) -> *const c_char,
    _library: Library,
}

impl Nccl {
    pub fn get() -> Result<&'static Self> {
        static NCCL: LazyLock<Result<Nccl, String>> =
            LazyLock::new(|| Nccl::load().map_err(explain));
        NCCL.as_ref().map_err(|cause| Unavailable::NoNccl { cause: cause.clone() }.into())
    }

    fn load() -> Result<Self, Refusal> {
        // NCCL loads the driver too, and must not be the first: it would take a stub. Making an id
        // needs no driver.
        _ = driver::load();
        // SAFETY: loading NCCL runs only its own initialisers, and the signature is that of nccl.h.
        let found = unsafe { library::find("libnccl.so.2", "ncclGetVersion", OLDEST_VERSION) }?;
        Self::link(found.library).map_err(Refusal::Unloadable)
    }

    fn link(library: Library) -> Result<Self, libloading::Error> {
        // SAFETY: the signatures are those of nccl.h, version 2, and the library stays loaded.
        unsafe {
            Ok(Self {
                get_unique_id: *library.get("ncclGetUniqueId")?,
                comm_init: *library.get("ncclCommInitRankConfig")?,
                comm_get_async_error: *library.get("ncclCommGetAsyncError")?,
                comm_finalize: *library.get("ncclCommFinalize")?,
                comm_destroy: *library.get("ncclCommDestroy")?,
                comm_abort: *library.get("ncclCommAbort")?,
                all_reduce: *library.get("ncclAllReduce")?,
                all_gather: *library.get("ncclAllGather")?,
                get_error_string: *library.get("ncclGetErrorString")?,
                _library: library,
            })
        }
    }

    /// Work that is still in progress has not failed.
    pub fn check(&self, call: &'static str, status: Status) -> Result<()> {
        if matches!(status, 0 | IN_PROGRESS) {
            return Ok(());
        }
        // SAFETY: NCCL gives a static C string for every status.
        let cause = unsafe { CStr::from_ptr((self.get_error_string)(status)) };
        Err(Error::Driver { call, cause: cause.to_string_lossy().into_owned() })
    }
}

fn explain(refusal: Refusal) -> String {
    match refusal {
        Refusal::Unloadable(error) => {
            std::error::Error::source(&error).unwrap_or(&error).to_string()
        }
        Refusal::Stub(file) => format!("{} is a stub, which is only for linking", file.display()),
        Refusal::TooOld(file, code) => {
            format!("{} has version code {code}, and 2.14 or later is needed", file.display())
        }
    }
}

/// NCCL's `ncclDataType_t`.
pub(super) fn data_type(dtype: DType) -> c_int {
    match dtype.element_type() {
        ElementType::U8 | ElementType::Bool => 1,
        ElementType::I32 => 2,
        ElementType::I64 => 4,
        ElementType::F16 => 6,
        ElementType::F32 => 7,
        ElementType::BF16 => 9,
    }
}
