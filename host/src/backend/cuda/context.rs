//! What all the streams of one GPU share.

use std::fmt;
use std::sync::{Arc, Weak};

use cudarc::driver::sys::CUdevice_attribute::*;
use cudarc::driver::{CudaContext, sys};
use foldhash::HashMap;
use parking_lot::{Mutex, RwLock};
use warpsmith_device::{Arch, KernelInfo};

use super::bindings::Bindings;
use super::driver::{self, During};
use super::function::{Function, Module};
use super::modules::Modules;
use super::overlap;
use super::pool::Pool;
use super::queue::Queue;
use super::staging::Staging;
use crate::backend::Meter;
use crate::limits::GpuLimits;
use crate::{DeviceInfo, DeviceKind, Error, Result, Unavailable};

/// A CUDA context, with the kernels that have been compiled for it.
pub(crate) struct Context {
    raw: Arc<CudaContext>,
    pub(super) bindings: Bindings,
    info: DeviceInfo,
    /// The hardware's own, whatever tier a stream runs.
    limits: GpuLimits,
    /// By the address of the kernel's `KernelInfo`, and the tier of the stream that runs it.
    modules: RwLock<HashMap<(usize, Arch), Module>>,
    pools: Mutex<Vec<Weak<Pool>>>,
    peers: Mutex<Vec<Weak<Context>>>,
    meter: Meter,
    pub(super) staging: Mutex<Staging>,
    /// The addresses of the reports of streams that are gone.
    pub(super) spare_reports: Mutex<Vec<usize>>,
}

impl Context {
    /// The GPU's primary context, which other CUDA libraries use too. It is kept until the process
    /// ends, as are the kernels compiled for it.
    pub(super) fn primary(ordinal: usize) -> Result<Arc<Self>> {
        static OPEN: Mutex<Vec<Arc<Context>>> = Mutex::new(Vec::new());

        let count = driver::start()?.gpus;
        if ordinal >= count {
            return Err(Unavailable::NoGpu { ordinal, count }.into());
        }
        let mut open = OPEN.lock();
        if let Some(context) = open.iter().find(|context| context.raw.ordinal() == ordinal) {
            return Ok(context.clone());
        }
        let raw = CudaContext::new(ordinal).during("opening the GPU")?;
        // SAFETY: the tracking protects `CudaSlice`s, and none is made from this handle.
        unsafe { raw.disable_event_tracking() };
        let context = Self::new(raw)?;
        open.push(context.clone());
        Ok(context)
    }

    /// Ours for a context that the caller made.
    pub(super) fn of(raw: &Arc<CudaContext>) -> Result<Arc<Self>> {
        static ADOPTED: Mutex<Vec<Weak<Context>>> = Mutex::new(Vec::new());

        if raw.is_primary() {
            return Self::primary(raw.ordinal());
        }
        let mut adopted = ADOPTED.lock();
        adopted.retain(|context| context.strong_count() > 0);
        let mut contexts = adopted.iter().filter_map(Weak::upgrade);
        if let Some(context) = contexts.find(|context| context.raw.cu_ctx() == raw.cu_ctx()) {
            return Ok(context);
        }
        let context = Self::new(raw.clone())?;
        adopted.push(Arc::downgrade(&context));
        Ok(context)
    }

    fn new(raw: Arc<CudaContext>) -> Result<Arc<Self>> {
        const CALL: &str = "querying the GPU";
        let attribute = |which| raw.attribute(which).during(CALL).map(|value| value as u32);
        let driver = driver::start()?;
        let name = raw.name().during(CALL)?;
        let major = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
        let minor = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
        let Some(arch) = highest_tier(major, minor) else {
            return Err(Unavailable::GpuTooOld { name, major, minor }.into());
        };
        let limits = GpuLimits {
            arch,
            capability: (major, minor),
            multiprocessors: attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
            shared_bytes: attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?,
            multiprocessor_shared_bytes: attribute(
                CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR,
            )?,
            l2_bytes: attribute(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE)? as usize,
        };
        let info = DeviceInfo {
            kind: DeviceKind::Cuda,
            name,
            arch: Some(arch),
            multiprocessors: limits.multiprocessors,
            l2_bytes: limits.l2_bytes,
            memory_bytes: raw.total_mem().during(CALL)?,
            driver_version: Some(driver.version),
            compute_capability: Some((major, minor)),
        };
        let (modules, pools, peers, meter, spare_reports) = Default::default();
        let staging = Mutex::new(Staging::new(raw.clone()));
        Ok(Arc::new(Self {
            raw,
            bindings: driver.bindings,
            info,
            limits,
            modules,
            pools,
            peers,
            meter,
            staging,
            spare_reports,
        }))
    }

    pub fn raw(&self) -> &Arc<CudaContext> {
        &self.raw
    }

    /// Makes the context current on this thread, as most driver calls need.
    pub fn bind(&self) -> Result<()> {
        self.raw.bind_to_thread().during("binding the GPU to this thread")
    }

    pub(super) fn info(&self) -> &DeviceInfo {
        &self.info
    }

    pub fn meter(&self) -> &Meter {
        &self.meter
    }

    pub(super) fn new_queue(&self) -> Result<Arc<Queue>> {
        Queue::new(self.raw.new_stream().during("creating a stream")?, None)
    }

    /// The limits of this GPU when it runs tier `arch`, or else its highest.
    pub(super) fn limits_at(&self, arch: Option<Arch>) -> Result<GpuLimits> {
        let arch = arch.unwrap_or(self.limits.arch);
        if arch > self.limits.arch {
            let cause = format!("{} runs up to {}, not {arch}", self.info.name, self.limits.arch);
            return Err(Error::invalid("device", cause));
        }
        Ok(self.limits.at_tier(arch))
    }

    /// The kernel for streams of a tier, if it has been compiled.
    pub(super) fn compiled(
        &self,
        kernel: &'static KernelInfo,
        stream_tier: Arch,
    ) -> Option<Function> {
        self.modules.read().get(&module_key(kernel, stream_tier)).map(Module::function)
    }

    /// The kernel's version of the given tier, compiled now if this is its first use.
    pub(super) fn function(
        &self,
        modules: Modules<'_>,
        kernel: &'static KernelInfo,
        tier: Arch,
        stream_tier: Arch,
    ) -> Result<Function> {
        if let Some(function) = self.compiled(kernel, stream_tier) {
            return Ok(function);
        }
        let ptx = modules.text(kernel.name, tier)?;
        let can_overlap =
            stream_tier == Arch::Sm90a && self.info.driver_version >= Some(overlap::OLDEST_DRIVER);
        // Compiled outside the lock, so that other threads go on launching.
        let (instance, shared_bytes) = ((kernel.name, tier), self.limits.shared_bytes);
        let module = Module::compile(&self.raw, instance, &ptx, shared_bytes, can_overlap)?;
        Ok(self.modules.write().entry(module_key(kernel, stream_tier)).or_insert(module).function())
    }

    /// Lets this GPU reach `other`'s memory directly, where the hardware can. Elsewhere the driver
    /// stages copies through the host, so a refusal is no error.
    pub(super) fn befriend(&self, other: &Arc<Self>) -> Result<()> {
        let mut peers = self.peers.lock();
        if peers.iter().any(|peer| peer.as_ptr() == Arc::as_ptr(other)) {
            return Ok(());
        }
        peers.push(Arc::downgrade(other));
        self.bind()?;
        let mut is_linked = 0;
        // SAFETY: both contexts are alive, and ours is current.
        unsafe {
            sys::cuDeviceCanAccessPeer(&mut is_linked, self.raw.cu_device(), other.raw.cu_device())
                .during("querying the GPU")?;
            if is_linked != 0 {
                sys::cuCtxEnablePeerAccess(other.raw.cu_ctx(), 0);
            }
        }
        Ok(())
    }

    pub(super) fn add_pool(&self, pool: &Arc<Pool>) {
        let mut pools = self.pools.lock();
        pools.retain(|pool| pool.strong_count() > 0);
        pools.push(Arc::downgrade(pool));
    }

    /// Frees the cached blocks of every stream.
    pub fn trim(&self) -> Result<()> {
        let pools: Vec<_> = self.pools.lock().iter().filter_map(Weak::upgrade).collect();
        pools.iter().try_for_each(|pool| pool.trim())
    }
}

impl fmt::Display for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let note = if self.raw.is_primary() { "" } else { " (in a separate context)" };
        write!(f, "cuda:{}{note}", self.raw.ordinal())
    }
}

fn module_key(kernel: &'static KernelInfo, stream_tier: Arch) -> (usize, Arch) {
    (std::ptr::from_ref(kernel).addr(), stream_tier)
}

/// PTX for sm_90a runs on Hopper alone, so later GPUs take the sm_80 tier.
fn highest_tier(major: u32, minor: u32) -> Option<Arch> {
    match (major, minor) {
        (9, 0) => Some(Arch::Sm90a),
        (8.., _) => Some(Arch::Sm80),
        (7, 5..) => Some(Arch::Sm75),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_generation_gets_a_tier_that_it_can_run() {
        assert_eq!(highest_tier(6, 1), None);
        assert_eq!(highest_tier(7, 0), None);
        assert_eq!(highest_tier(7, 5), Some(Arch::Sm75));
        assert_eq!(highest_tier(8, 9), Some(Arch::Sm80));
        assert_eq!(highest_tier(9, 0), Some(Arch::Sm90a));
        assert_eq!(highest_tier(10, 0), Some(Arch::Sm80));
        assert_eq!(highest_tier(12, 0), Some(Arch::Sm80));
    }
}
