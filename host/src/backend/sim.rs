//! A simulated GPU: host memory, and kernels run by `warpsmith_device::sim`.

use std::sync::Arc;

use warpsmith_device::tma::{TensorMap, TensorMapSpec};
use warpsmith_device::{Arch, KernelInfo, sim};

use super::{Access, GpuLimits, HostBuffer, Meter, Operand};
use crate::grid::Geometry;
use crate::{Error, Result};

/// The size and scheduling of a simulated GPU, for [`Device::sim_with`](crate::Device::sim_with).
///
/// ```
/// use warpsmith::{Arch, Device, SimOptions};
///
/// let device = Device::sim_with(Arch::Sm80, SimOptions::new().multiprocessors(2).seed(7));
/// assert_eq!(device.info().multiprocessors, 2);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct SimOptions {
    multiprocessors: u32,
    seed: u64,
}

impl SimOptions {
    /// Four multiprocessors, and seed 0.
    pub const fn new() -> Self {
        Self { multiprocessors: 4, seed: 0 }
    }

    /// How many multiprocessors plans see, held to 1..=4096. With few, small problems take the paths
    /// of large ones.
    pub fn multiprocessors(self, count: u32) -> Self {
        Self { multiprocessors: count.clamp(1, MAX_MULTIPROCESSORS), ..self }
    }

    /// Chooses the order in which threads take their turns.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }
}

impl Default for SimOptions {
    fn default() -> Self {
        Self::new()
    }
}

/// Far more than any GPU has, and few enough for the plans' arithmetic.
const MAX_MULTIPROCESSORS: u32 = 4096;

/// An H100 has about this much L2 cache for each multiprocessor.
const L2_BYTES_PER_MULTIPROCESSOR: usize = 384 << 10;

/// Fills unwritten memory: a NaN in every float type, so that reading it shows in the result.
const POISON: u8 = 0xFF;

pub(crate) struct Simulator {
    limits: GpuLimits,
    options: SimOptions,
    meter: Arc<Meter>,
}

impl Simulator {
    pub fn new(arch: Arch, options: SimOptions) -> Self {
        let multiprocessors = options.multiprocessors;
        let limits = GpuLimits {
            arch,
            multiprocessors,
            shared_bytes: arch.max_shared_bytes(),
            l2_bytes: multiprocessors as usize * L2_BYTES_PER_MULTIPROCESSOR,
        };
        Self { limits, options, meter: Arc::default() }
    }

    /// The same memory, run at tier `arch`.
    pub fn sibling(&self, arch: Arch) -> Self {
        Self { meter: self.meter.clone(), ..Self::new(arch, self.options) }
    }

    pub fn limits(&self) -> &GpuLimits {
        &self.limits
    }

    pub(super) fn meter(&self) -> &Arc<Meter> {
        &self.meter
    }

    pub(super) fn allocate(&self, bytes: usize) -> Result<Arc<HostBuffer>> {
        let buffer = HostBuffer::zeroed(bytes, &self.meter)?;
        // SAFETY: the buffer is `bytes` long, and nobody else has it yet.
        unsafe { (buffer.address() as *mut u8).write_bytes(POISON, bytes) };
        Ok(buffer)
    }

    /// Runs a kernel to its end.
    ///
    /// # Safety
    /// `params` points at the kernel's parameter struct, and nothing else uses the operands that
    /// are written.
    pub unsafe fn launch(
        &self,
        kernel: &KernelInfo,
        geometry: &Geometry,
        params: *const u8,
        operands: &[Operand],
    ) -> Result<()> {
        let region = |operand: &Operand| sim::Region {
            address: operand.address,
            bytes: operand.bytes as u64,
            writable: operand.access == Access::Write,
        };
        let launch = sim::Launch {
            kernel,
            grid: geometry.blocks,
            cluster: geometry.cluster,
            shared_bytes: geometry.shared,
            overlaps_previous: geometry.overlaps_previous,
            params,
            regions: &operands.iter().map(region).collect::<Vec<_>>(),
            arch: self.limits.arch,
            seed: self.options.seed,
        };
        // SAFETY: the caller's promise, and `operands` keeps the regions alive.
        Ok(unsafe { sim::launch(&launch) }?)
    }
}

pub(crate) fn tensor_map(spec: &TensorMapSpec) -> Result<TensorMap> {
    sim::encode_tensor_map(spec).map_err(|cause| Error::invalid("tensor_map", cause))
}
