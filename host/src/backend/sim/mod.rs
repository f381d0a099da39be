//! A simulated GPU: host memory, and kernels run by `warpsmith_device::sim`.

mod options;
mod script;

use std::mem::MaybeUninit;
use std::sync::{Arc, OnceLock};

use parking_lot::RwLock;
use warpsmith_device::tma::{TensorMap, TensorMapSpec};
use warpsmith_device::{Arch, KernelInfo, sim};

pub use self::options::SimOptions;
pub(super) use self::script::{Recorder, Script};
use super::{Access, Buffer, HostBuffer, Meter, Operand, Reports, capture};
use crate::grid::Geometry;
use crate::limits::GpuLimits;
use crate::{Error, Result};

/// Fills unwritten memory: a NaN in every float type, so that reading it shows in the result.
const POISON: u8 = 0xFF;

pub(crate) struct Simulator {
    limits: GpuLimits,
    options: SimOptions,
    meter: Arc<Meter>,
    stream: Arc<sim::Stream>,
    /// A replay writes memory that other threads have handles on, so it runs alone.
    turn: Arc<RwLock<()>>,
    pub(super) reports: OnceLock<&'static Reports>,
}

impl Simulator {
    pub fn new(arch: Arch, options: SimOptions) -> Self {
        let limits = GpuLimits::smallest(arch, options.multiprocessors);
        let (meter, stream, turn, reports) = Default::default();
        Self { limits, options, meter, stream, turn, reports }
    }

    /// The same memory, run at tier `arch`.
    pub fn sibling(&self, arch: Arch) -> Self {
        Self { meter: self.meter.clone(), turn: self.turn.clone(), ..Self::new(arch, self.options) }
    }

    pub fn limits(&self) -> &GpuLimits {
        &self.limits
    }

    pub(super) fn meter(&self) -> &Arc<Meter> {
        &self.meter
    }

    /// Lets no later kernel overlap those launched so far.
    pub fn drain(&self) {
        self.stream.drain();
    }

    pub(super) fn records_graphs(&self) -> bool {
        self.options.records_graphs
    }

    pub(super) fn allocate(&self, bytes: usize) -> Result<Buffer> {
        let new = || {
            let buffer = HostBuffer::zeroed(bytes, &self.meter)?;
            // SAFETY: the buffer is `bytes` long, and nobody else has it yet.
            unsafe { (buffer.address() as *mut u8).write_bytes(POISON, bytes) };
            Ok(Buffer::Host(buffer))
        };
        match capture::current(&self.meter) {
            Some(capture) => capture.allocate(bytes, bytes, new),
            None => new(),
        }
    }

    /// Runs a kernel to its end, or records it.
    ///
    /// # Safety
    /// `params` is the kernel's parameter struct, and nothing else uses the operands that are
    /// written.
    pub unsafe fn launch(
        &self,
        kernel: &'static KernelInfo,
        &geometry: &Geometry,
        params: *const [u8],
        operands: &[Operand],
    ) -> Result<()> {
        let regions: Vec<_> = operands.iter().filter_map(region).collect();
        // SAFETY: the caller's promise.
        let params = unsafe { ParamBlock::copy_of(params) };
        let (arch, seed) = (self.limits.arch, self.options.seed);
        self.submit_step(operands, move |stream| {
            let launch = sim::Launch {
                kernel,
                grid: geometry.blocks,
                cluster: geometry.cluster,
                shared_bytes: geometry.shared,
                stream,
                overlaps_previous: geometry.overlaps_previous,
                params: params.as_ptr().cast(),
                regions: &regions,
                arch,
                seed,
            };
            // SAFETY: the caller's promise, and `submit_step` keeps the regions alive.
            Ok(unsafe { sim::launch(&launch) }?)
        })
    }
}

fn region(operand: &Operand) -> Option<sim::Region> {
    let Buffer::Host(buffer) = &operand.buffer else { return None };
    Some(sim::Region {
        address: operand.address,
        bytes: operand.bytes as u64,
        writable: operand.access == Access::Write,
        allocation: Arc::downgrade(buffer) as _,
    })
}

/// Part of a kernel's parameters, padding included, aligned as a tensor map must be.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct ParamBlock(MaybeUninit<[u8; 64]>);

impl ParamBlock {
    /// # Safety
    /// `params` is valid for reads.
    unsafe fn copy_of(params: *const [u8]) -> Vec<Self> {
        let blocks = params.len().div_ceil(size_of::<Self>());
        let mut copy = vec![Self(MaybeUninit::uninit()); blocks];
        // SAFETY: the caller's promise, and the copy is at least as long.
        unsafe {
            params.cast::<u8>().copy_to_nonoverlapping(copy.as_mut_ptr().cast(), params.len())
        };
        copy
    }
}

pub(crate) fn tensor_map(spec: &TensorMapSpec) -> Result<TensorMap> {
    sim::encode_tensor_map(spec).map_err(|cause| Error::invalid("tensor_map", cause))
}
