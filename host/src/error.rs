//! The one error type of the library.

use std::fmt::Display;

/// The result of every fallible call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. The device stays usable after every error but a [`Driver`](Self::Driver) one
/// that reports a faulting kernel.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The arguments do not suit the operation.
    #[error("{op}: {message}")]
    #[non_exhaustive]
    Invalid {
        /// The operation that refused.
        op: &'static str,
        /// The shapes involved and the cause.
        message: String,
    },

    /// An allocation failed, even after all cached memory was released.
    #[error("out of memory on {device}: cannot allocate {bytes} bytes")]
    #[non_exhaustive]
    OutOfMemory {
        /// Where the memory was wanted.
        device: String,
        /// The size of the request.
        bytes: usize,
    },

    /// A file cannot be read or written, or does not hold what was asked for.
    #[error("{}: {cause}", path.display())]
    #[non_exhaustive]
    File {
        /// The file.
        path: std::path::PathBuf,
        /// What went wrong: of kind `InvalidData` where it is the file's content.
        cause: std::io::Error,
    },

    /// The GPU or the library that was asked for cannot be used.
    #[error(transparent)]
    Unavailable(#[from] Unavailable),

    /// A call into one of NVIDIA's libraries failed.
    #[error("{call} failed: {cause}")]
    #[non_exhaustive]
    Driver {
        /// What was being done.
        call: &'static str,
        /// The library's own words.
        cause: String,
    },

    /// The simulator caught a kernel breaking a rule.
    #[cfg(feature = "sim")]
    #[error(transparent)]
    Simulator(#[from] warpsmith_device::sim::Fault),
}

impl Error {
    /// An [`Invalid`](Self::Invalid) error, for an operation of your own.
    #[cold]
    pub fn invalid(op: &'static str, message: impl Display) -> Self {
        Self::Invalid { op, message: message.to_string() }
    }

    #[cold]
    pub(crate) fn out_of_memory(device: impl Display, bytes: usize) -> Self {
        Self::OutOfMemory { device: device.to_string(), bytes }
    }
}

/// Why a GPU, or NCCL, cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Unavailable {
    /// The driver's library is not installed.
    #[error("no NVIDIA driver: the CUDA driver library (libcuda) could not be loaded")]
    NoDriver,

    /// Only a toolkit's stub of the driver could be loaded.
    #[error(
        "no NVIDIA driver: {} is a toolkit's stub, which is only for linking; install the driver, \
         or take the stub off the library path",
        path.display()
    )]
    #[non_exhaustive]
    DriverStub {
        /// The stub.
        path: std::path::PathBuf,
    },

    /// The driver is older than CUDA 12.0.
    #[error("the NVIDIA driver supports CUDA {major}.{minor}, and 12.0 or later is needed")]
    #[non_exhaustive]
    DriverTooOld {
        /// The major CUDA version of the driver.
        major: u32,
        /// The minor CUDA version of the driver.
        minor: u32,
    },

    /// The driver is installed and does not start.
    #[error("the NVIDIA driver failed to start: {cause}")]
    #[non_exhaustive]
    DriverBroken {
        /// The driver's own words.
        cause: String,
    },

    /// There is no GPU of that number.
    #[error("no GPU number {ordinal}: the NVIDIA driver sees {count}")]
    #[non_exhaustive]
    NoGpu {
        /// The GPU that was asked for.
        ordinal: usize,
        /// How many there are.
        count: usize,
    },

    /// NCCL is not installed, or is older than 2.14.
    #[error("NCCL could not be loaded: {cause}")]
    #[non_exhaustive]
    NoNccl {
        /// The loader's own words, or what is wrong with the library that it found.
        cause: String,
    },

    /// The GPU is older than Turing.
    #[error("{name} has compute capability {major}.{minor}, and 7.5 or later is needed")]
    #[non_exhaustive]
    GpuTooOld {
        /// The name of the GPU.
        name: String,
        /// Its major compute capability.
        major: u32,
        /// Its minor compute capability.
        minor: u32,
    },
}
