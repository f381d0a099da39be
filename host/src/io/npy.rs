//! NumPy's `.npy` files.

use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use bytemuck::cast_slice;
use npyz::{Endianness, NpyHeader, Order, TypeChar, WriteOptions, WriterBuilder};
use warpsmith_device::{DType, Element, bf16};

use super::StoredTensor;
use super::file::{MappedFile, replace};
use crate::{Device, Error, Result, Tensor};

/// The longest header that NumPy itself reads by default.
const MAX_HEADER_BYTES: usize = 10_000;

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
        let descr = match T::DTYPE {
            DType::F32 => "<f4",
            DType::F16 => "<f2",
            DType::I32 => "<i4",
            DType::I64 => "<i8",
            other => {
                let cause = format!("NumPy has no {other}: cast first, or use save_npy_as_uint16");
                return Err(Error::invalid("save_npy", cause));
            }
        };
        save(path.as_ref(), descr, self.shape(), cast_slice(&self.to_vec()?))
    }
}

impl Tensor<bf16> {
    /// Writes the elements' bits to a `.npy` file of type `uint16`, which
    /// [`StoredTensor::uint16_as_bf16`] reads back.
    pub fn save_npy_as_uint16(&self, path: impl AsRef<Path>) -> Result<()> {
        save(path.as_ref(), "<u2", self.shape(), cast_slice(&self.to_vec()?))
    }
}

fn save(path: &Path, descr: &str, shape: &[usize], data: &[u8]) -> Result<()> {
    replace(path, |file| {
        let dtype = npyz::DType::Plain(descr.parse().map_err(io::Error::other)?);
        let shape: Vec<u64> = shape.iter().map(|&size| size as u64).collect();
        let options = WriteOptions::new_header_only().dtype(dtype).shape(&shape);
        options.writer(file).write_header_only()?.write_all(data)
    })
}

impl StoredTensor {
    /// Opens a `.npy` file of version 1, 2 or 3, in either byte order and either axis order.
    pub fn open_npy(path: impl AsRef<Path>) -> Result<Self> {
        open(MappedFile::open(path.as_ref())?)
    }
}

fn open(file: MappedFile) -> Result<StoredTensor> {
    screen_header(&file)?;
    let mut data = &file.bytes[..];
    let header = NpyHeader::from_reader(&mut data)
        .map_err(|cause| file.error(format!("bad header: {cause}")))?;
    let npyz::DType::Plain(descr) = header.dtype() else {
        return Err(file.error("structured arrays are not supported"));
    };
    let size = descr.size_field();
    let stored_type = match descr.type_char() {
        TypeChar::Bool => "bool".into(),
        TypeChar::Int | TypeChar::Uint | TypeChar::Float => {
            format!("{}{}", descr.type_char().to_str(), 8 * size)
        }
        _ => return Err(file.error(format!("the type '{descr}' is not a real number"))),
    };
    let start = file.bytes.len() - data.len();
    let end = start as u128 + u128::from(header.len()) * u128::from(size);
    file.ensure_reaches(end)?;
    Ok(StoredTensor {
        range: start..end as usize,
        name: file.path.file_stem().unwrap_or_default().to_string_lossy().into(),
        shape: header.shape().iter().map(|&size| size as usize).collect(),
        stored_type,
        big_endian: descr.endianness() == Endianness::Big,
        column_major: header.order() == Order::Fortran,
        file: Arc::new(file),
    })
}

/// `npyz` trusts a header: it allocates the stated length, recurses into any nesting and multiplies
/// the sizes unchecked. This lets through only headers for which all of that is harmless.
fn screen_header(file: &MappedFile) -> Result<()> {
    let (start, len) = match file.bytes.strip_prefix(b"\x93NUMPY") {
        Some(&[1, _, a, b, ..]) => (10, u16::from_le_bytes([a, b]) as usize),
        Some(&[_, _, a, b, c, d, ..]) => (12, u32::from_le_bytes([a, b, c, d]) as usize),
        Some(_) => return Err(file.error("truncated: the file ends inside its header")),
        None => return Err(file.error("not a .npy file: it does not start with \\x93NUMPY")),
    };
    file.ensure_reaches(start as u128 + len as u128)?;
    if len > MAX_HEADER_BYTES {
        return Err(
            file.error(format!("the header has {len} bytes, and the limit is {MAX_HEADER_BYTES}"))
        );
    }
    let text = String::from_utf8_lossy(&file.bytes[start..][..len]);
    if text.contains('[') {
        return Err(file.error("structured arrays are not supported"));
    }
    let is_flat = text.matches(['{', '(']).count() == 2;
    let sizes = text.split(['(', ')']).nth(1).filter(|_| is_flat);
    let sizes = sizes.ok_or_else(|| file.error("bad header: not a dictionary with one shape"))?;
    let mut each = sizes.split(',').map(str::trim).filter(|size| !size.is_empty());
    each.try_fold(1usize, |product, size| product.checked_mul(size.parse::<usize>().ok()?.max(1)))
        .map(drop)
        .ok_or_else(|| file.error(format!("the shape ({sizes}) is invalid, or its size overflows")))
}
