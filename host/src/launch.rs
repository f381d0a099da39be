//! Running kernels on tensors.

use std::fmt;

use cudarc::driver::sys::CUstream;
use smallvec::SmallVec;
use warpsmith_device::tma::{TensorMap, TensorMapSpec};
use warpsmith_device::{DType, Element, Global, Kernel, KernelInfo, Ptx};

use crate::backend::cuda::Modules;
use crate::backend::{Access, Backend, Operand};
use crate::{Destination, Device, Error, Grid, Result, Tensor};

const OP: &str = "launch";

/// Hands tensors to kernels, and runs them.
///
/// Every pointer that a kernel gets comes from here. That is how the library knows to order the
/// kernel after other streams' work on the same memory, what a graph must keep alive, and which
/// addresses the simulator allows. The memory stays valid for as long as the `Launch` lives, and
/// one `Launch` may run several kernels.
pub struct Launch<'d> {
    device: &'d Device,
    operands: SmallVec<[Operand; 6]>,
}

impl Device {
    /// Starts to gather the memory for one or more kernels on this stream.
    pub fn launch(&self) -> Launch<'_> {
        Launch { device: self, operands: SmallVec::new() }
    }
}

impl Launch<'_> {
    /// The first element of a tensor that the kernels read.
    pub fn read<T: Element>(&mut self, tensor: &Tensor<T>) -> Result<Global<T>> {
        self.device.ensure_same(OP, tensor.device())?;
        Ok(self.register(tensor.operand(Access::Read)))
    }

    /// The first element of a tensor that the kernels write, and may read too.
    ///
    /// A tensor that shares its storage is first given a copy of its own, with other strides, so
    /// look at the strides after this call.
    pub fn write<T: Element>(&mut self, tensor: &mut impl Destination<T>) -> Result<Global<T>> {
        self.device.ensure_same(OP, tensor.device())?;
        Ok(self.register(tensor.view_mut()?.operand()))
    }

    /// Room for `len` values, unwritten and aligned to 256 bytes.
    pub fn scratch<T>(&mut self, len: usize) -> Result<Global<T>> {
        let bytes = len.saturating_mul(size_of::<T>());
        let buffer = self.device.allocate(DType::U8, &[bytes], Backend::allocate)?;
        Ok(self.register(buffer.operand(0..bytes, Access::Write)))
    }

    /// Encodes a TMA descriptor of memory that this launch has handed out.
    pub fn tensor_map(&self, spec: &TensorMapSpec) -> Result<TensorMap> {
        match self.device.backend() {
            Backend::Cpu => Err(runs_no_kernels()),
            Backend::Cuda(stream) => stream.context().tensor_map(spec),
            #[cfg(feature = "sim")]
            Backend::Sim(_) => crate::backend::sim::tensor_map(spec),
        }
    }

    /// Queues one of the library's kernels.
    ///
    /// # Safety
    /// As for [`run`](Self::run).
    #[doc(hidden)]
    pub unsafe fn run_shipped<P: Copy>(
        &mut self,
        kernel: Kernel<P>,
        grid: Grid,
        params: &P,
    ) -> Result<()> {
        // SAFETY: the caller's promise, and these modules are built from the library's kernels.
        unsafe { self.run_from(Modules::Shipped, kernel, grid, params) }
    }

    /// Queues a kernel whose PTX is in `modules`, the table that `warpsmith-builder` wrote for its
    /// crate. Its highest tier that the device runs is compiled on first use.
    ///
    /// # Safety
    /// - `modules` was built from the same source as `kernel`.
    /// - `P` is `#[repr(C)]`, and holds no reference or pointer to the host's memory.
    /// - With this grid and these parameters, the kernel touches only memory that this launch
    ///   handed out, writes only what was handed out for writing, and has no data race.
    /// - It keeps the rules of each primitive that it calls: alignment, the bounds of shared
    ///   memory, which threads must call together, and waiting for asynchronous work. It uses no
    ///   value from unwritten memory.
    /// - Under [`Grid::overlap_previous`], it waits for the previous kernel as that says.
    pub unsafe fn run<P: Copy>(
        &mut self,
        modules: &[Ptx],
        kernel: Kernel<P>,
        grid: Grid,
        params: &P,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.run_from(Modules::Table(modules), kernel, grid, params) }
    }

    /// Queues another library's work, such as a cuBLAS call, as if it were a kernel. `work` gets
    /// the stream to queue it on, with the context current; inside a [`Graph`](crate::Graph)
    /// capture that is the capturing stream.
    ///
    /// # Safety
    /// - `work` queues work on that stream only, which touches tensors only as this launch handed
    ///   them out.
    /// - It does not call this library.
    ///
    /// # Errors
    /// If the device is not a real GPU.
    pub unsafe fn enqueue<R>(&mut self, work: impl FnOnce(CUstream) -> R) -> Result<R> {
        let Some(stream) = self.device.stream() else {
            return Err(Error::invalid("enqueue", format!("{} has no CUDA stream", self.device)));
        };
        stream.submit(&self.operands, |raw| Ok(work(raw)))
    }

    pub(crate) fn device(&self) -> &Device {
        self.device
    }

    /// The first element of memory on this device, for an operation that has erased its type.
    pub(crate) fn register<T>(&mut self, operand: Operand) -> Global<T> {
        let first = Global::from_address(operand.address);
        self.operands.push(operand);
        first
    }

    /// As [`run`](Self::run), under the same contract.
    unsafe fn run_from<P: Copy>(
        &self,
        modules: Modules<'_>,
        kernel: Kernel<P>,
        grid: Grid,
        params: &P,
    ) -> Result<()> {
        let kernel = kernel.info().map_err(|missing| Error::invalid(OP, missing))?;
        let params =
            std::ptr::slice_from_raw_parts(std::ptr::from_ref(params).cast(), size_of::<P>());
        // SAFETY: the caller's promise; the handle's type says that the kernel takes a `P`.
        unsafe { self.dispatch(modules, kernel, grid, params) }
    }

    /// The part of [`run`](Self::run) that is compiled once, under the same contract.
    unsafe fn dispatch(
        &self,
        modules: Modules<'_>,
        kernel: &'static KernelInfo,
        grid: Grid,
        params: *const [u8],
    ) -> Result<()> {
        let gpu = self.device.gpu().ok_or_else(runs_no_kernels)?;
        if grid.is_empty() {
            return Ok(());
        }
        let geometry = grid.resolve(kernel, gpu)?;
        self.device.count_launch();
        match self.device.backend() {
            Backend::Cpu => Err(runs_no_kernels()),
            // SAFETY: the caller's promise.
            Backend::Cuda(stream) => unsafe {
                stream.launch(modules, kernel, geometry, params, &self.operands)
            },
            #[cfg(feature = "sim")]
            // SAFETY: the caller's promise.
            Backend::Sim(simulator) => unsafe {
                simulator.launch(kernel, &geometry, params, &self.operands)
            },
        }
    }
}

impl fmt::Debug for Launch<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Launch({} operands, on {})", self.operands.len(), self.device)
    }
}

fn runs_no_kernels() -> Error {
    Error::invalid(OP, "the CPU device runs no kernels; use a GPU or the simulator")
}
