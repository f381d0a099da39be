//! PyTorch's tensors and memory. PyTorch is never imported here, only found.

use std::cell::{Cell, OnceCell};
use std::ffi::c_void;
use std::sync::Arc;

use dlpark::python::consumer::exchange::ExchangeApi;
use pyo3::exceptions::PyRuntimeError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyTuple};
use smallvec::SmallVec;
use warpsmith::dlpack::Place;
use warpsmith::{Allocation, Allocator, AnyTensor, DType, with_tensor};

use crate::argument::take_capsule;
use crate::failure::{self, Failure, Outcome};
use crate::known::Known;
use crate::types;

/// `warpsmith._pytorch`, which holds what differs between PyTorch's versions.
pub fn glue(py: Python<'_>) -> PyResult<&Bound<'_, PyModule>> {
    static GLUE: PyOnceLock<Py<PyModule>> = PyOnceLock::new();
    let glue = GLUE.get_or_try_init(py, || py.import("warpsmith._pytorch").map(Bound::unbind))?;
    Ok(glue.bind(py))
}

pub fn is_tensor(object: &Bound<'_, PyAny>) -> PyResult<bool> {
    static MODULES: PyOnceLock<Py<PyDict>> = PyOnceLock::new();
    static CLASS: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let py = object.py();
    if let Some(class) = CLASS.get(py) {
        return object.is_instance(class.bind(py));
    }
    let Some(torch) = MODULES.import(py, "sys", "modules")?.get_item(intern!(py, "torch"))? else {
        return Ok(false);
    };
    let Some(class) = torch.getattr_opt(intern!(py, "Tensor"))? else { return Ok(false) };
    object.is_instance(CLASS.get_or_init(py, || class.unbind()).bind(py))
}

pub fn allows_tf32(py: Python<'_>, in_convolutions: bool) -> PyResult<bool> {
    static PRECISIONS: PyOnceLock<Py<PyTuple>> = PyOnceLock::new();
    let precisions = PRECISIONS.import(py, "warpsmith._pytorch", "precisions")?;
    precisions.get_borrowed_item(in_convolutions.into())?.call0()?.eq(intern!(py, "tf32"))
}

/// Whether PyTorch records gradients now. It is asked at most once.
#[derive(Default)]
pub struct Autograd(Cell<Option<bool>>);

impl Autograd {
    fn is_enabled(&self, py: Python<'_>) -> PyResult<bool> {
        static IS_ENABLED: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        let ask = || IS_ENABLED.import(py, "torch", "is_grad_enabled")?.call0()?.is_truthy();
        let is_enabled = self.0.get().map_or_else(ask, Ok)?;
        self.0.set(Some(is_enabled));
        Ok(is_enabled)
    }
}

/// Refuses a tensor that is more than its memory.
pub fn ensure_plain(name: &str, tensor: &Bound<'_, PyAny>, autograd: &Autograd) -> Outcome<()> {
    let py = tensor.py();
    if autograd.is_enabled(py)? && tensor.getattr(intern!(py, "requires_grad"))?.is_truthy()? {
        let remedy = "call it under torch.no_grad(), or detach the tensor";
        let cause = format!("{name} requires a gradient, and warpsmith has none; {remedy}");
        return Err(PyRuntimeError::new_err(cause).into());
    }
    if tensor.call_method0(intern!(py, "is_neg"))?.is_truthy()? {
        return Err(Failure::of_value(format!("{name} is a negated view; call resolve_neg()")));
    }
    Ok(())
}

/// The tensor's memory, on PyTorch's current stream for its device.
pub fn view(
    name: &'static str,
    tensor: &Bound<'_, PyAny>,
    autograd: &Autograd,
) -> Outcome<Arc<Known>> {
    // All of PyTorch's tensors have one table, which lasts.
    thread_local!(static API: OnceCell<Option<ExchangeApi>> = const { OnceCell::new() });

    ensure_plain(name, tensor, autograd)?;
    let known = API.with(|cell| {
        let api = match cell.get() {
            Some(api) => api,
            None => {
                let api = ExchangeApi::from_object(tensor.as_borrowed())?;
                cell.get_or_init(|| api)
            }
        };
        // SAFETY: the view is valid during this callback.
        let recall = |view: &_, stream: *mut c_void| unsafe {
            Known::recall(name, view, stream.expose_provenance())
        };
        api.as_ref()
            .map(|api| api.with_tensor_view_no_sync(tensor.as_borrowed(), recall))
            .transpose()
    })?;
    if let Some(known) = known {
        return known;
    }
    let exported = glue(tensor.py())?.call_method1(intern!(tensor.py(), "export"), (tensor,))?;
    let (capsule, stream) = exported.extract()?;
    Ok(Known::new(take_capsule(name, &capsule)?.0, stream))
}

/// PyTorch's allocator, on one device.
pub struct TorchMemory {
    empty: Py<PyAny>,
    /// PyTorch's names for [`DType::ALL`].
    dtypes: Vec<Py<PyAny>>,
}

/// The owner of an allocation.
struct Block {
    tensor: Py<PyAny>,
    shape: SmallVec<[usize; 8]>,
}

impl TorchMemory {
    pub fn new(py: Python<'_>, place: Place) -> PyResult<Self> {
        let torch = py.import("torch")?;
        let device = torch.call_method1("device", (place.to_string(),))?;
        let dtypes =
            DType::ALL.iter().map(|&dtype| Ok(torch.getattr(types::name(dtype))?.unbind()));
        let empty = glue(py)?.call_method1("allocator", (device,))?.unbind();
        Ok(Self { empty, dtypes: dtypes.collect::<PyResult<_>>()? })
    }

    fn empty(&self, py: Python<'_>, dtype: DType, shape: &[usize]) -> PyResult<Allocation> {
        let stride =
            |axis: usize| shape[axis + 1..].iter().map(|&size| size.max(1)).product::<usize>();
        let strides = PyTuple::new(py, (0..shape.len()).map(stride))?;
        let tensor = self
            .empty
            .call1(py, (PyTuple::new(py, shape)?, strides, &self.dtypes[dtype as usize]))?;
        let address = tensor.call_method0(py, intern!(py, "data_ptr"))?.extract(py)?;
        Ok(Allocation { address, owner: Box::new(Block { tensor, shape: shape.into() }) })
    }
}

// SAFETY: PyTorch aligns to 512 bytes on a GPU, and frees in the order of the stream that was
// current, which is the device's.
unsafe impl Allocator for TorchMemory {
    fn allocate(&self, dtype: DType, shape: &[usize]) -> warpsmith::Result<Allocation> {
        Python::attach(|py| self.empty(py, dtype, shape).map_err(failure::carry))
    }
}

/// `result`, which is in [`TorchMemory`], as PyTorch's tensor.
pub fn adopt<'py>(py: Python<'py>, result: &AnyTensor) -> PyResult<Bound<'py, PyAny>> {
    let (block, strides, offset, is_contiguous) = with_tensor!(result, result => {
        (result.allocation::<Block>(), result.strides(), result.offset(), result.is_contiguous())
    });
    let Block { tensor, shape } = block.expect("a result is made on its call's device");
    if is_contiguous && shape[..] == *result.shape() {
        return Ok(tensor.bind(py).clone());
    }
    tensor.bind(py).call_method1(intern!(py, "as_strided"), (result.shape(), strides, offset))
}
