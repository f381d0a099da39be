//! NumPy's `.npy` files.

use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use npyz::{Endianness, NpyHeader, Order, TypeChar, WriteOptions, WriterBuilder};
use warpsmith_device::dispatch::ElementType;
use warpsmith_device::{Element, bf16};

use super::mapped::{MappedFile, end_within};
use super::stored::Source;
use super::stream::write_elements;
use super::{NewFile, StoredTensor, failed};
use crate::{Device, Error, Result, Tensor};

pub(super) const MAGIC: &[u8] = b"\x93NUMPY";
/// The longest header that NumPy itself reads by default.
const MAX_HEADER_BYTES: usize = 10_000;
/// The most that comes before the elements: the magic, the version, a length and the header.
pub(super) const MAX_PREAMBLE_BYTES: usize = 12 + MAX_HEADER_BYTES;

impl<T: Element> Tensor<T> {
    /// Reads a `.npy` file that holds `T`. [`StoredTensor`] reads other types, and bf16.
    ///
    /// ```
    /// use warpsmith::{Device, Tensor};
    ///
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("x.npy");
    /// let device = Device::best()?;
    /// Tensor::from_slice(&device, &[1.5f32, 2.5], [2, 1])?.save_npy(&path)?;
    /// assert_eq!(Tensor::<f32>::load_npy(&device, &path)?.to_vec()?, [1.5, 2.5]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn load_npy(device: &Device, path: impl AsRef<Path>) -> Result<Self> {
        StoredTensor::open_npy(path)?.load(device)
    }

    /// Writes a `.npy` file. If that fails, a file that was at `path` stays as it was.
    ///
    /// # Errors
    /// For bf16, which NumPy lacks: see [`save_npy_as_uint16`](Tensor::save_npy_as_uint16).
    pub fn save_npy(&self, path: impl AsRef<Path>) -> Result<()> {
        let descr = match T::DTYPE.element_type() {
            ElementType::F32 => "<f4",
            ElementType::F16 => "<f2",
            ElementType::I32 => "<i4",
            ElementType::I64 => "<i8",
            ElementType::U8 => "|u1",
            ElementType::Bool => "|b1",
            ElementType::BF16 => {
                let cause = "NumPy has no bf16: cast first, or use save_npy_as_uint16";
                return Err(Error::invalid("save_npy", cause));
            }
        };
        save(self, descr, path.as_ref())
    }
}

impl Tensor<bf16> {
    /// Writes the elements' bits to a `.npy` file of type `uint16`, which
    /// [`StoredTensor::uint16_as_bf16`] reads back.
    pub fn save_npy_as_uint16(&self, path: impl AsRef<Path>) -> Result<()> {
        save(self, "<u2", path.as_ref())
    }
}

fn save<T: Element>(tensor: &Tensor<T>, descr: &str, path: &Path) -> Result<()> {
    let preamble = preamble(descr, tensor.shape()).map_err(|cause| failed(path, cause))?;
    let len = tensor.len().saturating_mul(size_of::<T>()).saturating_add(preamble.len());
    let mut file = NewFile::create(path, len as u64)?;
    file.write(&preamble)?;
    write_elements(tensor, &mut file)?;
    file.commit()
}

fn preamble(descr: &str, shape: &[usize]) -> io::Result<Vec<u8>> {
    let dtype = npyz::DType::Plain(descr.parse().map_err(io::Error::other)?);
    let shape: Vec<u64> = shape.iter().map(|&size| size as u64).collect();
    let options = WriteOptions::new_header_only().dtype(dtype).shape(&shape);
    options.writer(Vec::new()).write_header_only()
}

impl StoredTensor {
    /// Opens a `.npy` file of version 1, 2 or 3, in either byte order and either axis order.
    pub fn open_npy(path: impl AsRef<Path>) -> Result<Self> {
        let file = MappedFile::open(path.as_ref())?;
        let header = Header::parse(&file.bytes, file.bytes.len()).map_err(|flaw| match flaw {
            Flaw::NotNpy => file.is_not("a .npy file", "it does not start with \\x93NUMPY"),
            Flaw::Unsupported(cause) | Flaw::Damaged(cause) => file.error(cause),
        })?;
        let name = file.path.file_stem().unwrap_or_default().to_string_lossy().into();
        let source = Source::Mapped(header.elements.clone());
        Ok(header.into_tensor(&file, name, source))
    }
}

/// What a `.npy` file says about its elements.
pub(super) struct Header {
    /// Where they are in the file.
    pub elements: Range<usize>,
    shape: Vec<usize>,
    stored_type: String,
    big_endian: bool,
    column_major: bool,
}

/// Why a file has no [`Header`].
pub(super) enum Flaw {
    NotNpy,
    /// It is sound, and holds something other than real numbers.
    Unsupported(String),
    Damaged(String),
}

impl Header {
    /// Reads the header from `head`, the first [`MAX_PREAMBLE_BYTES`] or more of a file of `len`.
    pub fn parse(head: &[u8], len: usize) -> Result<Self, Flaw> {
        let start = screen_header(head, len)?;
        let header = NpyHeader::from_reader(head)
            .map_err(|cause| Flaw::Damaged(format!("bad header: {cause}")))?;
        let npyz::DType::Plain(descr) = header.dtype() else { return Err(structured()) };
        let size = descr.size_field();
        let stored_type = match descr.type_char() {
            TypeChar::Bool => "bool".into(),
            TypeChar::Int | TypeChar::Uint | TypeChar::Float => {
                format!("{}{}", descr.type_char().to_str(), 8 * size)
            }
            _ => return Err(Flaw::Unsupported(format!("the type '{descr}' is not a real number"))),
        };
        let end = start as u128 + u128::from(header.len()) * u128::from(size);
        Ok(Self {
            elements: start..end_within(end, len).map_err(Flaw::Damaged)?,
            shape: header.shape().iter().map(|&size| size as usize).collect(),
            stored_type,
            big_endian: descr.endianness() == Endianness::Big,
            column_major: header.order() == Order::Fortran,
        })
    }

    pub fn into_tensor(self, file: &Arc<MappedFile>, name: String, source: Source) -> StoredTensor {
        let Self { shape, stored_type, big_endian, column_major, .. } = self;
        let plain = StoredTensor::new(file, name, stored_type, shape, source);
        StoredTensor { big_endian, column_major, ..plain }
    }
}

/// `npyz` trusts a header: it allocates the stated length, recurses into any nesting and multiplies
/// the sizes unchecked. This lets through only headers for which all of that is harmless, and gives
/// where they end.
fn screen_header(head: &[u8], file_len: usize) -> Result<usize, Flaw> {
    let (start, len) = match *head.strip_prefix(MAGIC).ok_or(Flaw::NotNpy)? {
        [1, _, a, b, ..] => (10, u16::from_le_bytes([a, b]) as usize),
        [_, _, a, b, c, d, ..] => (12, u32::from_le_bytes([a, b, c, d]) as usize),
        _ => return Err(Flaw::Damaged("truncated: the file ends inside its header".into())),
    };
    let end = end_within(start as u128 + len as u128, file_len).map_err(Flaw::Damaged)?;
    if len > MAX_HEADER_BYTES {
        let cause = format!("the header has {len} bytes, and the limit is {MAX_HEADER_BYTES}");
        return Err(Flaw::Unsupported(cause));
    }
    let text = String::from_utf8_lossy(&head[start..end]);
    // A list of fields, or a date's unit.
    if text.contains('[') {
        return Err(structured());
    }
    let is_flat = text.matches(['{', '(']).count() == 2;
    let Some(sizes) = text.split(['(', ')']).nth(1).filter(|_| is_flat) else {
        return Err(Flaw::Damaged("bad header: not a dictionary with one shape".into()));
    };
    let mut each = sizes.split(',').map(str::trim).filter(|size| !size.is_empty());
    let product = each
        .try_fold(1usize, |product, size| product.checked_mul(size.parse::<usize>().ok()?.max(1)));
    let invalid = || format!("the shape ({sizes}) is invalid, or its size overflows");
    product.map(|_| end).ok_or_else(|| Flaw::Damaged(invalid()))
}

fn structured() -> Flaw {
    Flaw::Unsupported("dates and structured arrays are not supported".into())
}
