//! What the host knows of a kernel: its name, its launch bounds and its PTX.

use crate::Arch;
use core::{fmt, marker::PhantomData};

/// The resources of one block, as the kernel declares them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Bounds {
    /// Threads in a block. Blocks are one-dimensional.
    pub threads: u32,
    /// Blocks that must fit on one multiprocessor, which caps the registers of a thread.
    pub min_blocks: u32,
    /// Bytes of shared memory, unless the launch names another size.
    pub shared: u32,
}

impl Bounds {
    #[doc(hidden)]
    pub const fn new(threads: u32, min_blocks: u32, shared: u32) -> Self {
        assert!(threads > 0 && threads <= 1024, "a block has 1 to 1024 threads");
        assert!(min_blocks > 0, "min_blocks is at least 1");
        Bounds { threads, min_blocks, shared }
    }
}

/// Leaves the bounds in the PTX as a comment, which the builder turns into directives.
#[doc(hidden)]
#[inline(always)]
pub fn declare_bounds<const THREADS: u32, const MIN_BLOCKS: u32>() {
    primitive!(ptx = ptx!("// launch bounds {} {}", const THREADS, const MIN_BLOCKS), sim = ())
}

/// One compiled instance of a kernel.
#[derive(Debug)]
#[non_exhaustive]
pub struct KernelInfo {
    /// The entry point: the function's name followed by its generic arguments.
    pub name: &'static str,
    /// The tiers that it is compiled for.
    pub tiers: &'static [Arch],
    /// The resources of one block.
    pub bounds: Bounds,
    /// Runs one GPU thread, given a pointer to the parameters.
    #[cfg(feature = "sim")]
    #[doc(hidden)]
    pub simulate: unsafe fn(*const u8),
}

impl KernelInfo {
    #[doc(hidden)]
    pub const fn new(
        name: &'static str,
        tiers: &'static [Arch],
        bounds: Bounds,
        #[cfg(feature = "sim")] simulate: unsafe fn(*const u8),
    ) -> Self {
        KernelInfo {
            name,
            tiers,
            bounds,
            #[cfg(feature = "sim")]
            simulate,
        }
    }
}

/// Builds a [`KernelInfo`], compiling the body for the host only if the simulator can run it.
#[cfg(feature = "sim")]
#[doc(hidden)]
#[macro_export]
macro_rules! kernel_info {
    ($name:expr, $tiers:expr, $bounds:expr, $body:expr) => {
        $crate::KernelInfo::new($name, $tiers, $bounds, |params| {
            // SAFETY: the launch passes the parameter type that the kernel's handle names.
            $body(unsafe { &*params.cast() })
        })
    };
}

#[cfg(not(feature = "sim"))]
#[doc(hidden)]
#[macro_export]
macro_rules! kernel_info {
    ($name:expr, $tiers:expr, $bounds:expr, $body:expr) => {
        $crate::KernelInfo::new($name, $tiers, $bounds)
    };
}

/// A handle on a kernel that takes parameters of type `P`, made by [`kernel`](crate::kernel).
pub struct Kernel<P> {
    info: Result<&'static KernelInfo, MissingKernel>,
    params: PhantomData<fn(&P)>,
}

impl<P> Kernel<P> {
    #[doc(hidden)]
    pub const fn found(info: &'static KernelInfo) -> Self {
        Kernel { info: Ok(info), params: PhantomData }
    }

    #[doc(hidden)]
    pub const fn missing(instance: &'static str) -> Self {
        Kernel { info: Err(MissingKernel { instance }), params: PhantomData }
    }

    /// The compiled instance, unless the declaration does not list these generic arguments.
    pub const fn info(&self) -> Result<&'static KernelInfo, MissingKernel> {
        self.info
    }
}

impl<P> Clone for Kernel<P> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<P> Copy for Kernel<P> {}

impl<P> fmt::Debug for Kernel<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.info.fmt(f)
    }
}

/// A kernel was asked for with generic arguments that its declaration does not list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MissingKernel {
    instance: &'static str,
}

impl fmt::Display for MissingKernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} is not among the instances that its #[kernel] lists", self.instance)
    }
}

impl core::error::Error for MissingKernel {}

/// The PTX module of one kernel for one tier. `warpsmith-builder` writes tables of these.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Ptx {
    /// The [`KernelInfo::name`] of the module's one entry point.
    pub kernel: &'static str,
    /// The tier that it was compiled for.
    pub arch: Arch,
    /// The module.
    pub text: &'static str,
}

impl Ptx {
    /// `tier` is a position in [`Arch::ALL`].
    #[doc(hidden)]
    pub const fn new(kernel: &'static str, tier: usize, text: &'static str) -> Self {
        Ptx { kernel, arch: Arch::ALL[tier], text }
    }
}
