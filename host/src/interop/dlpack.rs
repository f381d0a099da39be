//! DLPack 1.x, the C structure in which array libraries hand each other tensors.
//!
//! The methods take and give pointers, so that no version of `dlpark` is part of the API. The other
//! items are for the Python package.

use std::any::Any;
use std::ffi::c_void;
use std::ptr::{NonNull, with_exposed_provenance_mut};

use dlpark::ffi::{DLDataType, DLDevice, DLDeviceType, DLManagedTensorVersioned, DLTensor};
use dlpark::metadata::Dynamic;
use dlpark::{DlpackFlags, Managed, ManagedTensorBase, TensorRef};
use warpsmith_device::dispatch::ElementType;

use crate::backend::Access;
use crate::tensor::{Layout, MAX_RANK};
use crate::{AnyTensor, DType, Device, Element, Error, Result, Tensor, with_tensor};

const IMPORT: &str = "from_dlpack";
const EXPORT: &str = "into_dlpack";

impl Device {
    /// The `stream` argument that has a producer's `__dlpack__` make a tensor ready on this device.
    pub fn dlpack_stream(&self) -> Option<usize> {
        // The default stream is null to the driver, and 1 to DLPack.
        self.stream().map(|stream| stream.raw().addr().max(1))
    }
}

impl<T: Element> Tensor<T> {
    /// Takes over a `DLManagedTensorVersioned`, without a copy, as
    /// [`from_raw_parts`](Self::from_raw_parts) does. Its deleter is the [`owner`](crate::RawParts::owner),
    /// and runs on an error too.
    ///
    /// ```
    /// use warpsmith::{Device, Tensor};
    ///
    /// let device = Device::best()?;
    /// let managed = Tensor::from_slice(&device, &[1, 2, 3, 4], [2, 2])?.t()?.into_dlpack()?;
    /// // SAFETY: it is taken once, on the stream where it is ready.
    /// let back = unsafe { Tensor::<i32>::from_dlpack(&device, managed) }?;
    /// assert_eq!(back.to_vec()?, [1, 3, 2, 4]);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    ///
    /// # Safety
    /// `managed` is such a structure, and the caller's to give. Its memory is ready on
    /// [`device`'s stream](Device::dlpack_stream), and is used as `from_raw_parts` requires.
    ///
    /// # Errors
    /// If it is of another major version, device or type, or has a negative stride.
    pub unsafe fn from_dlpack(device: &Device, managed: NonNull<c_void>) -> Result<Self> {
        // SAFETY: the caller's promise.
        let managed =
            unsafe { Managed::<DLManagedTensorVersioned>::from_raw(managed.as_ptr().cast()) }
                .map_err(|error| Error::invalid(IMPORT, error))?;
        // SAFETY: as above.
        let described = unsafe { Described::read(IMPORT, managed.tensor(), managed.flags()) }?;
        if described.dtype != T::DTYPE {
            let cause = format!("the tensor is of {}, not {}", described.dtype, T::DTYPE);
            return Err(Error::invalid(IMPORT, cause));
        }
        if described.place != Place::of(device) {
            let cause = format!("the tensor is on {}, not {device}", described.place);
            return Err(Error::invalid(IMPORT, cause));
        }
        // SAFETY: the caller's promise, and the memory is of this device and type.
        unsafe { described.borrow(device, Some(managed)) }
    }

    /// A `DLManagedTensorVersioned` of these elements, ready on this tensor's stream;
    /// [`to_device`](Self::to_device) chooses another. It is read-only where a write would first
    /// copy them.
    ///
    /// The consumer calls its deleter once, when its work is queued on that stream or is done.
    pub fn into_dlpack(mut self) -> Result<NonNull<c_void>> {
        let is_writable = self.is_writable();
        if is_writable {
            self.as_mut_ptr()?;
        }
        let managed = export::<DLManagedTensorVersioned>(self.into(), !is_writable)?;
        Ok(NonNull::new(managed.into_raw().cast()).expect("a managed tensor is allocated"))
    }
}

/// Whose memory an address is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Place {
    /// The host's.
    Cpu,
    /// That of the GPU with this number.
    Cuda(usize),
}

impl Place {
    /// Where `device`'s tensors are. The simulator's are on the host.
    pub fn of(device: &Device) -> Self {
        device.stream().map_or(Self::Cpu, |stream| Self::Cuda(stream.context().raw().ordinal()))
    }

    /// Refuses devices that we cannot work on.
    pub fn read(op: &'static str, device: DLDevice) -> Result<Self> {
        match (device.device_type, usize::try_from(device.device_id)) {
            (DLDeviceType::CPU | DLDeviceType::CUDAHOST, _) => Ok(Self::Cpu),
            (DLDeviceType::CUDA | DLDeviceType::CUDAMANAGED, Ok(ordinal)) => {
                Ok(Self::Cuda(ordinal))
            }
            (DLDeviceType(kind), _) => {
                let device = format!("device {} of DLPack's type {kind}", device.device_id);
                Err(Error::invalid(op, format!("{device} is neither the CPU nor an NVIDIA GPU")))
            }
        }
    }

    /// As DLPack says it.
    pub fn to_dlpack(self) -> DLDevice {
        match self {
            Self::Cpu => DLDevice::CPU,
            Self::Cuda(ordinal) => DLDevice::cuda(ordinal as i32),
        }
    }
}

impl std::fmt::Display for Place {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Cpu => f.write_str("cpu"),
            Self::Cuda(ordinal) => write!(f, "cuda:{ordinal}"),
        }
    }
}

/// A `DLTensor` that has been checked. It keeps nothing alive.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs, reason = "the fields are DLPack's")]
pub struct Described {
    pub dtype: DType,
    pub place: Place,
    pub is_read_only: bool,
    address: usize,
    layout: Layout,
}

impl Described {
    /// # Safety
    /// The shape and strides of `tensor` can be read.
    #[inline]
    pub unsafe fn read(op: &'static str, tensor: &DLTensor, flags: DlpackFlags) -> Result<Self> {
        let refuse = |cause: String| Error::invalid(op, cause);
        if tensor.ndim > MAX_RANK as i32 {
            return Err(refuse(format!("{} axes are more than {MAX_RANK}", tensor.ndim)));
        }
        // SAFETY: the caller's promise.
        let tensor = unsafe { TensorRef::from_raw(tensor) }.map_err(|e| Error::invalid(op, e))?;
        let dims = |numbers: &[i64]| {
            let mut dims = [0; MAX_RANK];
            dims.iter_mut()
                .zip(numbers)
                .for_each(|(to, number)| *to = number.unsigned_abs() as usize);
            dims
        };
        let shape = &dims(tensor.shape())[..tensor.shape().len()];
        let layout = match tensor.strides().filter(|_| tensor.num_elements() > 0) {
            None => Layout::contiguous(op, shape)?,
            Some(strides) => {
                // An axis of one element takes no step, in either direction.
                if shape.iter().zip(strides).any(|(&size, &stride)| size > 1 && stride < 0) {
                    return Err(refuse(format!(
                        "strides {strides:?} are negative; copy the tensor"
                    )));
                }
                Layout::spanning(op, shape, &dims(strides)[..strides.len()])?
            }
        };
        let start = tensor.data_ptr().expose_provenance();
        let offset = if start == 0 { 0 } else { tensor.byte_offset() as usize };
        Ok(Self {
            dtype: read_dtype(op, tensor.dtype())?,
            place: Place::read(op, tensor.device())?,
            is_read_only: flags.contains(DlpackFlags::READ_ONLY),
            address: start
                .checked_add(offset)
                .ok_or_else(|| refuse("byte_offset overflows".into()))?,
            layout,
        })
    }

    /// `tensor`, made ready on its stream.
    pub fn of(tensor: &AnyTensor, is_read_only: bool) -> Result<Self> {
        Ok(Self {
            dtype: tensor.dtype(),
            place: Place::of(tensor.device()),
            is_read_only,
            address: with_tensor!(tensor, tensor => tensor.as_ptr()?.expose_provenance()),
            layout: tensor.layout().at_origin(),
        })
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        self.layout.shape()
    }

    /// Whether the two have memory in common, from their first elements to their last.
    pub fn overlaps(&self, other: &Self) -> bool {
        let end = |one: &Self| one.address.saturating_add(one.layout.span() * one.dtype.size());
        self.address.max(other.address) < end(self).min(end(other))
    }

    /// A tensor on the memory, which `owner` keeps allocated.
    ///
    /// # Safety
    /// As for [`Tensor::from_raw_parts`]. `T` is its type.
    #[inline]
    pub unsafe fn borrow<T: Element>(
        &self,
        device: &Device,
        owner: Option<impl Any + Send + Sync>,
    ) -> Result<Tensor<T>> {
        let access = if self.is_read_only { Access::Read } else { Access::Write };
        let (memory, owner) =
            ((self.address as u64, &self.layout), owner.map(|owner| Box::new(owner) as _));
        // SAFETY: the caller's promise.
        unsafe { Tensor::on_loan(IMPORT, device, memory, access, owner) }
    }
}

/// A managed tensor of either kind that holds `tensor`, made ready on its stream.
pub fn export<M: ManagedTensorBase>(tensor: AnyTensor, is_read_only: bool) -> Result<Managed<M>> {
    let Described { dtype, place, address, layout, .. } = Described::of(&tensor, is_read_only)?;
    let mut managed = Dynamic::new(layout.shape(), layout.strides())
        .initialize_as::<M>(Box::new(tensor))
        .map_err(|error| Error::invalid(EXPORT, error))?;
    let data = with_exposed_provenance_mut(if layout.is_empty() { 0 } else { address });
    managed.set_data(data).set_dtype(write_dtype(dtype)).set_device(place.to_dlpack());
    let flags = if is_read_only { DlpackFlags::READ_ONLY } else { DlpackFlags::empty() };
    managed.set_flags(flags).map_err(|error| Error::invalid(EXPORT, error))?;
    // SAFETY: it describes the memory of the tensor that it holds.
    Ok(unsafe { managed.finish() })
}

fn write_dtype(dtype: DType) -> DLDataType {
    match dtype.element_type() {
        ElementType::F32 => DLDataType::F32,
        ElementType::F16 => DLDataType::F16,
        ElementType::BF16 => DLDataType::BF16,
        ElementType::I32 => DLDataType::I32,
        ElementType::I64 => DLDataType::I64,
        ElementType::U8 => DLDataType::U8,
        ElementType::Bool => DLDataType::BOOL,
    }
}

/// Refuses a type that we do not have, by its name.
pub fn read_dtype(op: &'static str, theirs: DLDataType) -> Result<DType> {
    DType::ALL.into_iter().find(|&ours| write_dtype(ours) == theirs).ok_or_else(|| {
        let DLDataType { code, bits, lanes } = theirs;
        let kinds = ["int", "uint", "float", "handle", "bfloat", "complex", "bool"];
        let name = match (kinds.get(usize::from(code.0)), lanes) {
            (Some(kind), 1) => format!("{kind}{bits}"),
            (Some(kind), _) => format!("{kind}{bits}x{lanes}"),
            (None, _) => format!("DLPack's type {} of {bits} bits", code.0),
        };
        let ours = DType::ALL.map(|dtype| dtype.to_string()).join(", ");
        Error::invalid(op, format!("{name} is not supported; convert it to one of {ours}"))
    })
}
