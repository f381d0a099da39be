//! A tensor in a file, which every format loads through.

use std::fmt::Display;
use std::ops::Range;
use std::sync::Arc;

use bytemuck::{cast_slice_mut, try_cast_slice};
use warpsmith_device::Element;

use super::decode::Format;
use super::mapped::MappedFile;
use super::zip::Member;
use crate::backend::try_zeroed_vec;
use crate::{Device, Error, QuantType, QuantizedTensor, Result, Tensor};

/// A tensor in a memory-mapped file: its shape and type are known, and its elements not yet read.
///
/// It comes from [`open_npy`](Self::open_npy), [`Safetensors`](crate::Safetensors),
/// [`Gguf`](crate::Gguf) or [`Npz`](crate::Npz). No other program may change the file while it is open.
///
/// ```
/// use warpsmith::{Device, StoredTensor, Tensor, f16};
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("x.npy");
/// let device = Device::best()?;
/// Tensor::from_slice(&device, &[1, 2, 3], [3])?.save_npy(&path)?;
///
/// let stored = StoredTensor::open_npy(&path)?;
/// assert_eq!(stored.stored_type(), "i32");
/// assert!(stored.load::<f16>(&device).is_err());
/// assert_eq!(stored.convert::<f16>(&device)?.to_vec()?[2], f16::from_f32(3.0));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct StoredTensor {
    pub(super) file: Arc<MappedFile>,
    pub(super) source: Source,
    pub(super) name: String,
    pub(super) shape: Vec<usize>,
    pub(super) stored_type: String,
    pub(super) big_endian: bool,
    pub(super) column_major: bool,
}

/// Where the elements are. A range is as long as the shape and the type call for.
#[derive(Clone, Debug)]
pub(super) enum Source {
    /// This range of the file.
    Mapped(Range<usize>),
    /// This range of a member of the file, once that is unpacked.
    Zipped(Member, Range<usize>),
    /// This range of the file, in blocks.
    Quantized(QuantType, Range<usize>),
    /// They cannot be read, for this reason.
    Unsupported(String),
}

impl StoredTensor {
    /// A little-endian, row-major tensor.
    pub(super) fn new(
        file: &Arc<MappedFile>,
        name: String,
        stored_type: String,
        shape: Vec<usize>,
        source: Source,
    ) -> Self {
        let file = file.clone();
        Self { file, source, name, shape, stored_type, big_endian: false, column_major: false }
    }

    /// The tensor's name; for a `.npy` file, that file's name without its extension.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The type in the file, by its Rust name where it has one: `f64`, `bf16`, `u8`, `bool`.
    /// A format of blocks has ggml's name, such as `Q4_K`.
    pub fn stored_type(&self) -> &str {
        &self.stored_type
    }

    /// The format of the blocks, if [`load_quantized`](Self::load_quantized) can read them.
    pub fn quant_type(&self) -> Option<QuantType> {
        if let Source::Quantized(format, _) = self.source { Some(format) } else { None }
    }

    /// Reads blocks of quantised weights, and keeps them so.
    pub fn load_quantized(&self, device: &Device) -> Result<QuantizedTensor> {
        match &self.source {
            Source::Quantized(format, range) => {
                let bytes = &self.file.bytes[range.clone()];
                QuantizedTensor::from_blocks(device, *format, bytes, &self.shape)
                    .map_err(|error| self.blamed(error))
            }
            Source::Unsupported(cause) => Err(self.error(cause)),
            Source::Mapped(_) | Source::Zipped(..) => {
                Err(self.error(format!("it holds {}, not quantised blocks", self.stored_type)))
            }
        }
    }

    /// Takes stored `u16` values for the bits of `bf16` ones, which is how NumPy holds them.
    ///
    /// # Errors
    /// If the stored type is not `u16`.
    pub fn uint16_as_bf16(self) -> Result<Self> {
        if self.stored_type != "u16" {
            return Err(self.error(format!("it holds {}, not u16", self.stored_type)));
        }
        Ok(Self { stored_type: "bf16".into(), ..self })
    }

    /// Reads the elements, which must be stored as `T`.
    ///
    /// A Fortran-ordered file gives a view with column-major strides, as it does in NumPy.
    pub fn load<T: Element>(&self, device: &Device) -> Result<Tensor<T>> {
        let converts = self.quant_type().is_some() || Format::named(&self.stored_type).is_some();
        if self.stored_type != T::DTYPE.name() && converts {
            let types = format!("it holds {}, not {}", self.stored_type, T::DTYPE);
            return Err(self.error(format!("{types}; StoredTensor::convert changes the type")));
        }
        self.convert(device)
    }

    /// Reads the elements of any boolean, integer, 16- to 64-bit float or quantised type, as `T`.
    ///
    /// Floats are rounded once, to nearest even. A float becomes an integer as with Rust's `as`.
    /// Every number but 0 is true.
    ///
    /// # Errors
    /// If `T` is an integer type that cannot hold a stored integer.
    pub fn convert<T: Element>(&self, device: &Device) -> Result<Tensor<T>> {
        match &self.source {
            Source::Mapped(range) => self.decode(device, &self.file.bytes[range.clone()]),
            Source::Zipped(member, range) => {
                self.decode(device, &member.read(&self.file)?[range.clone()])
            }
            Source::Quantized(..) => {
                let wide = self.load_quantized(&Device::cpu())?.dequantize::<f32>()?;
                let as_floats = Self { stored_type: "f32".into(), ..self.clone() };
                as_floats.decode(device, bytemuck::cast_slice(&wide.host()[..wide.len()]))
            }
            Source::Unsupported(cause) => Err(self.error(cause)),
        }
    }

    fn decode<T: Element>(&self, device: &Device, bytes: &[u8]) -> Result<Tensor<T>> {
        let format = Format::named(&self.stored_type).ok_or_else(|| {
            self.error(format!("it holds {}, which cannot become {}", self.stored_type, T::DTYPE))
        })?;
        match try_cast_slice(bytes) {
            Ok(elements) if format.name == T::DTYPE.name() && !self.big_endian => {
                self.upload(device, elements)
            }
            _ => {
                let mut elements = try_zeroed_vec::<T>(bytes.len() / format.size)?;
                if !elements.is_empty() {
                    format
                        .decode(bytes, self.big_endian, T::DTYPE, cast_slice_mut(&mut elements))
                        .map_err(|value| {
                            self.error(format!("{value} does not fit {}", T::DTYPE))
                        })?;
                }
                self.upload(device, &elements)
            }
        }
    }

    fn upload<T: Element>(&self, device: &Device, elements: &[T]) -> Result<Tensor<T>> {
        let tensor = if self.column_major {
            let reversed: Vec<usize> = self.shape.iter().rev().copied().collect();
            let axes: Vec<isize> = (0..reversed.len() as isize).rev().collect();
            Tensor::from_slice(device, elements, reversed).and_then(|tensor| tensor.permute(axes))
        } else {
            Tensor::from_slice(device, elements, &self.shape)
        };
        tensor.map_err(|error| self.blamed(error))
    }

    /// A refusal of this tensor's shape, as the file's fault.
    fn blamed(&self, error: Error) -> Error {
        match error {
            Error::Invalid { message, .. } => self.error(message),
            other => other,
        }
    }

    pub(super) fn error(&self, cause: impl Display) -> Error {
        self.file.error(format!("tensor `{}`: {cause}", self.name))
    }
}
