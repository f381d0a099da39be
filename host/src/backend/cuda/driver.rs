//! Loads the driver, and turns its status codes into errors.

use std::sync::LazyLock;

use bytemuck::Pod;
use cudarc::driver::DriverError;
use cudarc::driver::sys::{self, CUpointer_attribute, CUresult};

use crate::{Error, Result, Unavailable};

/// The oldest driver that has every function in use, and that reads our PTX.
const OLDEST_CUDA: u32 = 12;

/// A driver that has started.
#[derive(Clone, Copy)]
pub(crate) struct Driver {
    pub version: (u32, u32),
    pub gpus: usize,
}

/// Starts the driver, once. cudarc panics at a missing library or symbol, so this comes before
/// every other call.
pub(crate) fn start() -> Result<Driver, Unavailable> {
    static DRIVER: LazyLock<Result<Driver, Unavailable>> = LazyLock::new(probe);
    DRIVER.clone()
}

fn probe() -> Result<Driver, Unavailable> {
    // SAFETY: loading the driver's library runs only its own initialisers.
    if !unsafe { sys::is_culib_present() } {
        return Err(Unavailable::NoDriver);
    }
    let broken = |error: DriverError| match error.0 {
        CUresult::CUDA_ERROR_STUB_LIBRARY => Unavailable::NoDriver,
        _ => Unavailable::DriverBroken { cause: describe(error) },
    };

    let mut version = 0;
    // SAFETY: every driver has this function, and it works before `cuInit`.
    unsafe { sys::cuDriverGetVersion(&mut version) }.result().map_err(broken)?;
    let (major, minor) = (version as u32 / 1000, version as u32 % 1000 / 10);
    if major < OLDEST_CUDA {
        return Err(Unavailable::DriverTooOld { major, minor });
    }

    let gpus = match cudarc::driver::CudaContext::device_count() {
        Ok(count) => count as usize,
        Err(DriverError(CUresult::CUDA_ERROR_NO_DEVICE)) => 0,
        Err(error) => return Err(broken(error)),
    };
    Ok(Driver { version: (major, minor), gpus })
}

/// What the driver knows of an address: zero, if it is none of the driver's.
///
/// # Safety
/// `T` has the size of the attribute.
pub(super) unsafe fn pointer_attribute<T: Pod>(
    address: u64,
    mut which: CUpointer_attribute,
) -> Result<T> {
    let mut value = T::zeroed();
    let mut slot = (&raw mut value).cast();
    // SAFETY: the caller's promise.
    unsafe { sys::cuPointerGetAttributes(1, &mut which, &mut slot, address) }
        .during("querying an address")?;
    Ok(value)
}

pub(super) fn describe(error: DriverError) -> String {
    match error.error_string() {
        Ok(text) => format!("{} ({:?})", text.to_string_lossy(), error.0),
        Err(_) => format!("{:?}", error.0),
    }
}

/// Names what was being done when the driver refused.
pub(crate) trait During<T> {
    fn during(self, call: &'static str) -> Result<T>;
}

impl<T> During<T> for Result<T, DriverError> {
    fn during(self, call: &'static str) -> Result<T> {
        self.map_err(|error| Error::Driver { call, cause: describe(error) })
    }
}

impl During<()> for CUresult {
    fn during(self, call: &'static str) -> Result<()> {
        self.result().during(call)
    }
}
