//! safetensors files.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::Arc;
use std::{fmt, io};

use bytemuck::cast_slice;
use safetensors::tensor::Metadata;
use safetensors::{Dtype, SafeTensorError, View};
use warpsmith_device::{DType, Element};

use super::StoredTensor;
use super::file::{MappedFile, replace};
use crate::{Error, Result, Tensor};

/// The format's own limit.
const MAX_HEADER_BYTES: u64 = 100_000_000;

/// A memory-mapped safetensors file. No other program may change it while it is open.
///
/// ```
/// use warpsmith::{Device, Safetensors, SafetensorsWriter, Tensor, bf16};
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("model.safetensors");
/// let device = Device::best()?;
/// let weight = Tensor::<f32>::randn(&device, [4, 3], 1)?;
/// SafetensorsWriter::new().tensor("weight", &weight).metadata("step", "7").save(&path)?;
///
/// let file = Safetensors::open(&path)?;
/// for stored in file.iter() {
///     println!("{}: {}{:?}", stored.name(), stored.stored_type(), stored.shape());
/// }
/// assert_eq!(file.get("weight")?.load::<f32>(&device)?.to_vec()?, weight.to_vec()?);
/// let narrow = file.get("weight")?.convert::<bf16>(&device)?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Safetensors {
    file: Arc<MappedFile>,
    tensors: BTreeMap<String, StoredTensor>,
    metadata: BTreeMap<String, String>,
}

impl Safetensors {
    /// Maps the file and checks its header. No elements are read yet.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::parse(Arc::new(MappedFile::open(path.as_ref())?))
    }

    /// Every tensor, in the order of their names.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &StoredTensor> {
        self.tensors.values()
    }

    /// The tensor called `name`.
    pub fn get(&self, name: &str) -> Result<&StoredTensor> {
        self.tensors
            .get(name)
            .ok_or_else(|| self.file.error(format!("there is no tensor `{name}`")))
    }

    /// The header's free-form text.
    pub fn metadata(&self) -> &BTreeMap<String, String> {
        &self.metadata
    }

    fn parse(file: Arc<MappedFile>) -> Result<Self> {
        let header_len = file.bytes.first_chunk().map(|&len| u64::from_le_bytes(len));
        let header_len = header_len.filter(|&len| len <= MAX_HEADER_BYTES);
        let header_len = header_len
            .ok_or_else(|| file.error("not a safetensors file: it starts with no header length"))?;
        let start = size_of::<u64>() + header_len as usize;
        file.ensure_reaches(start as u128)?;
        // Parsing also checks that the tensors' ranges fit their shapes and follow without gaps.
        let header: Metadata = serde_json::from_slice(&file.bytes[size_of::<u64>()..start])
            .map_err(|cause| file.error(format!("bad header: {cause}")))?;
        file.ensure_reaches(start as u128 + header.data_len() as u128)?;
        let extra = file.bytes.len() - start - header.data_len();
        if extra > 0 {
            return Err(file.error(format!("{extra} bytes follow the last tensor")));
        }

        let tensors = header.tensors().into_iter().map(|(name, info)| {
            let stored = StoredTensor {
                file: file.clone(),
                range: start + info.data_offsets.0..start + info.data_offsets.1,
                name: name.clone(),
                shape: info.shape.clone(),
                stored_type: info.dtype.to_string().to_lowercase(),
                big_endian: false,
                column_major: false,
            };
            (name, stored)
        });
        let tensors = tensors.collect();
        let metadata = header.metadata().clone().into_iter().flatten().collect();
        Ok(Self { file, tensors, metadata })
    }
}

/// Gathers tensors, of any types and devices, for a safetensors file. See [`Safetensors`].
#[derive(Default)]
#[must_use = "nothing is written until `save`"]
pub struct SafetensorsWriter {
    tensors: Vec<(String, Entry)>,
    metadata: HashMap<String, String>,
}

struct Entry {
    dtype: DType,
    shape: Vec<usize>,
    download: Box<dyn Fn() -> Result<Vec<u8>> + Send + Sync>,
}

impl SafetensorsWriter {
    /// A file with nothing in it yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a tensor, which may be any view.
    pub fn tensor<T: Element>(mut self, name: impl Into<String>, tensor: &Tensor<T>) -> Self {
        let (shape, tensor) = (tensor.shape().to_vec(), tensor.clone());
        let download = Box::new(move || Ok(cast_slice(&tensor.to_vec()?).to_vec()));
        self.tensors.push((name.into(), Entry { dtype: T::DTYPE, shape, download }));
        self
    }

    /// Adds free-form text to the header.
    pub fn metadata(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.metadata.insert(key.into(), value.into());
        self
    }

    /// Writes the file, with one tensor at a time in host memory. If that fails, a file that was at
    /// `path` stays as it was.
    ///
    /// # Errors
    /// Also if two tensors have one name.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let refuse = |cause| Err(Error::invalid("saving safetensors", cause));
        let failure = RefCell::new(None);
        let mut views = BTreeMap::new();
        let mut bits = 0usize;
        for (name, entry) in &self.tensors {
            let view = Download { entry, failure: &failure };
            bits = bits.saturating_add(view.data_len().saturating_mul(8));
            if bits == usize::MAX {
                return refuse(format!("the file's size overflows at `{name}`"));
            }
            if name == "__metadata__" || views.insert(name, view).is_some() {
                return refuse(format!("the name `{name}` is taken"));
            }
        }
        let metadata = Some(self.metadata.clone()).filter(|metadata| !metadata.is_empty());
        let saved = replace(path.as_ref(), |file| {
            match safetensors::serialize_to_file(views, metadata, file.path()) {
                Ok(()) if failure.borrow().is_some() => Err(io::ErrorKind::Other.into()),
                Err(SafeTensorError::IoError(cause)) => Err(cause),
                result => result.map_err(io::Error::other),
            }
        });
        failure.into_inner().map_or(saved, Err)
    }
}

impl fmt::Debug for SafetensorsWriter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = self.tensors.iter().map(|(name, _)| name).collect();
        write!(f, "SafetensorsWriter({names:?})")
    }
}

/// A tensor that is fetched when its turn comes. `View` cannot fail, so an error is set aside.
struct Download<'a> {
    entry: &'a Entry,
    failure: &'a RefCell<Option<Error>>,
}

impl View for Download<'_> {
    fn dtype(&self) -> Dtype {
        match self.entry.dtype {
            DType::F32 => Dtype::F32,
            DType::F16 => Dtype::F16,
            DType::BF16 => Dtype::BF16,
            DType::I32 => Dtype::I32,
            _ => Dtype::I64,
        }
    }

    fn shape(&self) -> &[usize] {
        &self.entry.shape
    }

    fn data(&self) -> Cow<'_, [u8]> {
        Cow::Owned((self.entry.download)().unwrap_or_else(|error| {
            self.failure.borrow_mut().get_or_insert(error);
            Vec::new()
        }))
    }

    fn data_len(&self) -> usize {
        self.entry.shape.iter().product::<usize>() * self.entry.dtype.size()
    }
}
