//! What the package's own `Tensor` holds.
//!
//! Its views share memory, as in NumPy: operators borrow it like any other library's, and never copy
//! on a write. That is ordered because all of them are on the default stream.

use dlpark::DlpackFlags;
use dlpark::ffi::{DLManagedTensor, DLManagedTensorVersioned};
use dlpark::python::{CudaStreamRequest, ExportAbi, ExportRequest};
use pyo3::exceptions::PyBufferError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyType;
use warpsmith::dlpack::{Described, Place, export};
use warpsmith::{AnyTensor, Device, Tensor, with_tensor};
use warpsmith_device::with_element;

use crate::call::Object;
use crate::failure::{Failure, Outcome};
use crate::operand::converted;
use crate::types::{self, Number};
use crate::{argument, devices, torch};

#[pyclass(frozen, module = "warpsmith._native")]
pub struct Handle {
    tensor: AnyTensor,
    #[pyo3(get)]
    is_read_only: bool,
}

fn class(py: Python<'_>) -> PyResult<&Bound<'_, PyType>> {
    static CLASS: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    CLASS.import(py, "warpsmith._tensor", "Tensor")
}

impl Handle {
    pub fn new(tensor: AnyTensor) -> Self {
        Self { tensor, is_read_only: false }
    }

    /// The handle of `object`, if that is a `Tensor`.
    pub fn of<'py>(object: &Object<'py>) -> PyResult<Option<Bound<'py, Self>>> {
        if !object.is_instance(class(object.py())?)? {
            return Ok(None);
        }
        Ok(Some(object.getattr(intern!(object.py(), "_handle"))?.cast_into()?))
    }

    /// A `Tensor` that holds it.
    pub fn wrap(self, py: Python<'_>) -> PyResult<Object<'_>> {
        class(py)?.call1((self,))
    }

    pub fn describe(&self) -> Outcome<Described> {
        let _theirs = devices::visit(self.place());
        Ok(Described::of(&self.tensor, self.is_read_only)?)
    }

    fn place(&self) -> Place {
        Place::of(self.tensor.device())
    }

    /// A view of this tensor, or a copy.
    fn derive(
        &self,
        py: Python<'_>,
        make: impl FnOnce(&AnyTensor) -> warpsmith::Result<AnyTensor> + Send,
    ) -> Outcome<Self> {
        let _theirs = devices::visit(self.place());
        let tensor = py.detach(|| make(&self.tensor))?;
        let is_borrowed = with_tensor!(&tensor, tensor => tensor.is_borrowed());
        Ok(Self { tensor, is_read_only: self.is_read_only && is_borrowed })
    }

    fn moved(&self, py: Python<'_>, place: Place) -> Outcome<Self> {
        let _theirs = devices::visit(place);
        let device = devices::ours(py, place)?;
        self.derive(py, |x| Ok(with_tensor!(x, x => x.to_device(&device)?.into())))
    }

    /// Has the consumer's stream wait for the default one, by the rules of `__dlpack__`.
    fn make_ready(&self, request: &ExportRequest<'_>) -> Outcome<()> {
        let stream = match request.cuda_stream()? {
            CudaStreamRequest::Omitted | CudaStreamRequest::NoSync => return Ok(()),
            _ if self.place() == Place::Cpu => {
                return Err(Failure::of_value("stream must be None for a tensor on the CPU"));
            }
            // CUDA has each thread's own stream wait for the default one.
            CudaStreamRequest::LegacyDefault | CudaStreamRequest::PerThreadDefault => return Ok(()),
            CudaStreamRequest::Pointer(stream) => stream,
        };
        // SAFETY: the protocol promises a live stream of this GPU, and the device ends here.
        let consumer: Device = unsafe { devices::open(self.place(), stream) }?;
        Ok(consumer.wait(&self.tensor.device().record()?)?)
    }
}

#[pymethods]
impl Handle {
    #[staticmethod]
    fn from_dlpack(py: Python<'_>, tensor: &Object<'_>) -> Outcome<Self> {
        const NAME: &str = "the tensor";
        if torch::is_tensor(tensor)? {
            torch::ensure_plain(NAME, tensor, &torch::Autograd::default())?;
        }
        let place = argument::place_of(NAME, tensor)?;
        let _theirs = devices::visit(place);
        let (described, tensor) = argument::import(NAME, tensor, &devices::ours(py, place)?)?;
        Ok(Self { tensor, is_read_only: described.is_read_only })
    }

    #[staticmethod]
    fn full(
        py: Python<'_>,
        shape: Vec<i64>,
        value: Number,
        dtype: Option<&str>,
        device: &str,
    ) -> Outcome<Self> {
        let (shape, place) = (types::counts("size", &shape)?, devices::named(device)?);
        let dtype = dtype.map_or(Ok(value.vote().0), types::named)?;
        let _theirs = devices::visit(place);
        let device = devices::ours(py, place)?;
        py.detach(|| {
            with_element!(dtype, T => {
                Ok(Self::new(Tensor::<T>::full(&device, &shape, value.exact()?)?.into()))
            })
        })
    }

    #[getter]
    fn shape(&self) -> &[usize] {
        self.tensor.shape()
    }

    #[getter]
    fn strides(&self) -> &[usize] {
        with_tensor!(&self.tensor, x => x.strides())
    }

    #[getter]
    fn offset(&self) -> usize {
        with_tensor!(&self.tensor, x => x.offset())
    }

    #[getter]
    fn dtype(&self) -> &'static str {
        types::name(self.tensor.dtype())
    }

    #[getter]
    fn device(&self) -> String {
        self.place().to_string()
    }

    #[getter]
    fn dlpack_device(&self) -> (u32, i32) {
        let device = self.place().to_dlpack();
        (device.device_type.0, device.device_id)
    }

    #[getter]
    fn address(&self) -> Outcome<usize> {
        let _theirs = devices::visit(self.place());
        Ok(with_tensor!(&self.tensor, x => x.as_ptr()?.expose_provenance()))
    }

    fn reshape(&self, py: Python<'_>, shape: Vec<i64>) -> Outcome<Self> {
        self.derive(py, |x| Ok(with_tensor!(x, x => x.reshape(&shape)?.into())))
    }

    fn broadcast_to(&self, py: Python<'_>, shape: Vec<i64>) -> Outcome<Self> {
        let shape = types::counts("size", &shape)?;
        self.derive(py, |x| Ok(with_tensor!(x, x => x.broadcast_to(&shape)?.into())))
    }

    fn as_strided(
        &self,
        py: Python<'_>,
        shape: Vec<usize>,
        strides: Vec<usize>,
        offset: usize,
    ) -> Outcome<Self> {
        self.derive(py, |x| {
            Ok(with_tensor!(x, x => x.as_strided(&shape, &strides, offset)?.into()))
        })
    }

    fn to(&self, py: Python<'_>, device: &str) -> Outcome<Self> {
        self.moved(py, devices::named(device)?)
    }

    /// `__dlpack__`.
    fn export<'py>(
        &self,
        py: Python<'py>,
        stream: Option<&Object<'py>>,
        max_version: Option<(u32, u32)>,
        dl_device: Option<(u32, i32)>,
        copy: Option<bool>,
    ) -> Outcome<Object<'py>> {
        let refuse = |cause: String| Err(PyBufferError::new_err(cause).into());
        let request = ExportRequest::parse(stream, max_version, dl_device, copy)?;
        let place = match request.device().map(|device| Place::read("dl_device", device)) {
            Some(Err(error)) => return refuse(error.to_string()),
            wanted => wanted.unwrap_or(Ok(self.place()))?,
        };
        let _theirs = devices::visit(place);
        let is_moved = place != self.place();
        let given = match copy {
            Some(false) if is_moved => return refuse(format!("moving to {place} takes a copy")),
            Some(true) if !is_moved => self.derive(py, |x| converted(x, x.dtype()))?,
            _ => self.moved(py, place)?,
        };
        given.make_ready(&request)?;
        let Self { tensor, is_read_only } = given;
        Ok(match request.abi() {
            ExportAbi::Legacy if is_read_only => {
                return refuse("the tensor is read-only, which needs DLPack 1.0 to say".into());
            }
            ExportAbi::Legacy => export::<DLManagedTensor>(tensor, false)?.into_pyobject(py)?,
            ExportAbi::Versioned => {
                let mut managed = export::<DLManagedTensorVersioned>(tensor, is_read_only)?;
                // SAFETY: nothing else holds a copy's memory.
                unsafe { managed.flags_mut() }
                    .set(DlpackFlags::IS_COPIED, is_moved || copy == Some(true));
                managed.into_pyobject(py)?
            }
        })
    }
}
