//! One [`Device`] for each stream that calls have run on.

use std::sync::LazyLock;

use foldhash::HashMap;
use parking_lot::Mutex;
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use warpsmith::dlpack::Place;
use warpsmith::{CurrentContext, Device};

use crate::failure::{Failure, Outcome};
use crate::torch::TorchMemory;

/// CUDA's default stream, on which the package's own tensors live. It also stands for the CPU's lack of one.
pub const DEFAULT_STREAM: usize = 0;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Memory {
    Ours,
    Torch,
}

type Key = (Place, usize, Memory);

/// The lock is held only with the GIL, and never while anything waits.
fn cached(key: Key, open: impl FnOnce() -> Outcome<Device>) -> Outcome<Device> {
    static DEVICES: LazyLock<Mutex<HashMap<Key, Device>>> = LazyLock::new(Mutex::default);
    if let Some(device) = DEVICES.lock().get(&key) {
        return Ok(device.clone());
    }
    let device = open()?;
    Ok(DEVICES.lock().entry(key).or_insert(device).clone())
}

/// # Safety
/// `stream` is one of `place`, and is alive whenever the device is used.
pub unsafe fn open(place: Place, stream: usize) -> warpsmith::Result<Device> {
    let stream = std::ptr::with_exposed_provenance_mut(stream);
    match place {
        Place::Cpu => Ok(Device::cpu()),
        // SAFETY: the caller's promise.
        Place::Cuda(ordinal) => unsafe { Device::from_raw_stream(ordinal, stream, ()) },
    }
}

/// The device of the package's own tensors.
pub fn ours(py: Python<'_>, place: Place) -> Outcome<Device> {
    // SAFETY: the default stream lasts.
    let open = || Ok(py.detach(|| unsafe { open(place, DEFAULT_STREAM) })?);
    cached((place, DEFAULT_STREAM, Memory::Ours), open)
}

/// A device that takes its memory from PyTorch.
///
/// # Safety
/// `stream` is PyTorch's current one for `place`, and no tensor of the device outlives this call of ours.
pub unsafe fn of_torch(py: Python<'_>, place: Place, stream: usize) -> Outcome<Device> {
    cached((place, stream, Memory::Torch), || {
        let device = match stream {
            DEFAULT_STREAM => ours(py, place)?,
            // SAFETY: the caller's promise, which holds again whenever the cache gives it out.
            _ => py.detach(|| unsafe { open(place, stream) })?,
        };
        Ok(device.with_allocator(TorchMemory::new(py, place)?))
    })
}

/// Keeps PyTorch's current device as it is, while we work on `place`.
pub fn visit(place: Place) -> Option<CurrentContext> {
    (place != Place::Cpu).then(CurrentContext::keep).flatten()
}

pub fn named(name: &str) -> Outcome<Place> {
    let place = match name.trim().to_lowercase().as_str() {
        "cpu" => Some(Place::Cpu),
        "cuda" => Some(Place::Cuda(0)),
        other => other.strip_prefix("cuda:").and_then(|n| n.parse().ok()).map(Place::Cuda),
    };
    place.ok_or_else(|| Failure::of_value(format!("device {name:?} is not cpu, cuda or cuda:N")))
}

#[pyfunction]
pub fn device_count(py: Python<'_>) -> usize {
    py.detach(Device::cuda_count).unwrap_or(0)
}

#[pyfunction]
pub fn synchronize(py: Python<'_>, device: &str) -> Outcome<()> {
    let place = named(device)?;
    let _theirs = visit(place);
    let device = ours(py, place)?;
    Ok(py.detach(|| device.synchronize())?)
}

/// A forked child has none of the CPU backend's threads, and would wait for them for ever.
#[pyfunction]
pub fn after_fork() -> PyResult<()> {
    if rayon::current_thread_index().is_some() {
        return Ok(());
    }
    let alone = rayon::ThreadPoolBuilder::new().num_threads(1).use_current_thread().build();
    alone.map(std::mem::forget).map_err(|error| PyRuntimeError::new_err(error.to_string()))
}
