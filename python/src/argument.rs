//! Any library's tensor as an argument.

use std::sync::Arc;

use dlpark::ffi::{DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION, DLTensor};
use dlpark::python::{ImportedDlpack, dlpack_device, from_dlpack};
use dlpark::{AllocationDeleter, DlpackFlags};
use pyo3::exceptions::PyTypeError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyType};
use warpsmith::dlpack::{Described, Place, read_dtype};
use warpsmith::{AnyTensor, Device};
use warpsmith_device::with_element;

use crate::devices::DEFAULT_STREAM;
use crate::failure::{Failure, Outcome};
use crate::handle::Handle;
use crate::known::Known;
use crate::torch::{self, Autograd};

/// Whose tensor it is. A result is of the last of these that is among its inputs.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Library {
    NumPy,
    /// Ours or an unknown one, whose result is ours too.
    Other,
    Torch,
}

/// A tensor whose library has not been asked to make it ready on a stream.
pub struct Argument<'a, 'py> {
    pub name: &'static str,
    pub object: &'a Bound<'py, PyAny>,
    pub library: Library,
    pub place: Place,
    known: Option<Arc<Known>>,
}

impl<'a, 'py> Argument<'a, 'py> {
    pub fn new(
        name: &'static str,
        object: &'a Bound<'py, PyAny>,
        autograd: &Autograd,
    ) -> Outcome<Self> {
        static ARRAY: PyOnceLock<Py<PyType>> = PyOnceLock::new();
        let py = object.py();
        let (library, known) = if torch::is_tensor(object)? {
            (Library::Torch, Some(torch::view(name, object, autograd)?))
        } else if object.is_instance(ARRAY.import(py, "numpy", "ndarray")?)? {
            (Library::NumPy, None)
        } else if let Some(handle) = Handle::of(object)? {
            (Library::Other, Some(Known::new(handle.get().describe()?, DEFAULT_STREAM)))
        } else {
            (Library::Other, None)
        };
        let place = match &known {
            Some(known) => known.memory.place,
            None => place_of(name, object)?,
        };
        Ok(Self { name, object, library, place, known })
    }

    pub fn stream(&self) -> Option<usize> {
        self.known.as_ref().map(|known| known.stream)
    }

    /// The tensor on `device`, whose stream is `stream`, until the call from Python returns.
    pub fn borrow(&self, device: &Device, stream: usize) -> Outcome<(Described, AnyTensor)> {
        match &self.known {
            Some(known) if known.stream == stream => {
                // SAFETY: our caller holds the object, and its memory is freed in this stream's order.
                Ok((known.memory.clone(), unsafe { on_memory(device, &known.memory, None) }?))
            }
            _ => import(self.name, self.object, device),
        }
    }

    /// As [`borrow`](Self::borrow), for reading on the call's own device, which is the same whenever the memory is.
    pub fn share(&self, device: &Device, stream: usize) -> Outcome<(Arc<Known>, Arc<AnyTensor>)> {
        let known = self.known.as_ref().filter(|known| known.stream == stream);
        if let Some((known, tensor)) = known.and_then(|known| Some((known, known.tensor.get()?))) {
            return Ok((known.clone(), tensor.clone()));
        }
        let (memory, tensor) = self.borrow(device, stream)?;
        let known = known.cloned().unwrap_or_else(|| Known::new(memory, stream));
        let tensor = known.tensor.get_or_init(|| tensor.into()).clone();
        Ok((known, tensor))
    }
}

pub fn place_of(name: &'static str, object: &Bound<'_, PyAny>) -> Outcome<Place> {
    if !object.hasattr(intern!(object.py(), "__dlpack_device__"))? {
        let class = object.get_type().name()?;
        return Err(Failure::of_type(format!("{name} must be a DLPack tensor, not {class}")));
    }
    Ok(Place::read(name, dlpack_device(object.as_borrowed())?)?)
}

/// The tensor through `__dlpack__`, ready on `device`'s stream, for as long as it is needed.
pub fn import(
    name: &'static str,
    object: &Bound<'_, PyAny>,
    device: &Device,
) -> Outcome<(Described, AnyTensor)> {
    let py = object.py();
    let (export, options) = (object.getattr(intern!(py, "__dlpack__"))?, PyDict::new(py));
    options.set_item(intern!(py, "stream"), device.dlpack_stream())?;
    let max_version = intern!(py, "max_version");
    options.set_item(max_version, (DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION))?;
    let capsule = match export.call((), Some(&options)) {
        // A producer from before DLPack 1.0 does not know that keyword.
        Err(error) if error.is_instance_of::<PyTypeError>(py) => {
            options.del_item(max_version)?;
            export.call((), Some(&options))?
        }
        capsule => capsule?,
    };
    let (described, deleter) = take_capsule(name, &capsule)?;
    if described.place != Place::of(device) {
        let cause = format!("{name} says that it is on {device}, and is on {}", described.place);
        return Err(Failure::of_value(cause));
    }
    // SAFETY: the producer made it ready on this stream, and keeps it until the deleter runs.
    let tensor = unsafe { on_memory(device, &described, Some(deleter)) }?;
    Ok((described, tensor))
}

pub fn take_capsule(
    name: &'static str,
    capsule: &Bound<'_, PyAny>,
) -> Outcome<(Described, AllocationDeleter)> {
    let imported = from_dlpack(capsule.as_borrowed(), None, None)?;
    // SAFETY: the structure is alive until its deleter is dropped.
    let described = unsafe {
        let tensor = match &imported {
            ImportedDlpack::Legacy(managed) => managed.tensor(),
            ImportedDlpack::Versioned(managed) => managed.tensor(),
        };
        describe(name, tensor, imported.flags())
    };
    Ok((described?, imported.into_deleter()))
}

/// # Safety
/// As for [`Described::read`].
pub unsafe fn describe(
    name: &'static str,
    tensor: &DLTensor,
    flags: DlpackFlags,
) -> Outcome<Described> {
    read_dtype(name, tensor.dtype).map_err(|error| Failure::of_type(error.to_string()))?;
    // SAFETY: the caller's promise.
    Ok(unsafe { Described::read(name, tensor, flags) }?)
}

/// # Safety
/// As for [`Described::borrow`].
unsafe fn on_memory(
    device: &Device,
    described: &Described,
    owner: Option<AllocationDeleter>,
) -> warpsmith::Result<AnyTensor> {
    // SAFETY: the caller's promise.
    with_element!(described.dtype, T => unsafe { described.borrow::<T>(device, owner) }.map(AnyTensor::from))
}
