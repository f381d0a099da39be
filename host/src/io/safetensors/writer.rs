//! Writing safetensors files. The crate's own writer wants each tensor whole in memory.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::fmt::{self, Display};
use std::path::Path;

use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};
use warpsmith_device::{DType, Element};

use super::{MAX_HEADER_BYTES, METADATA};
use crate::io::NewFile;
use crate::io::stream::write_elements;
use crate::{Error, Result, Tensor};

/// Gathers tensors, of any types and devices, for a safetensors file. See
/// [`Safetensors`](crate::Safetensors).
#[derive(Default)]
#[must_use = "nothing is written until `save`"]
pub struct SafetensorsWriter {
    tensors: Vec<Entry>,
    metadata: HashMap<String, String>,
}

struct Entry {
    name: String,
    dtype: DType,
    shape: Vec<usize>,
    write: Box<WriteElements>,
}

type WriteElements = dyn Fn(&mut NewFile) -> Result<()> + Send + Sync;

impl SafetensorsWriter {
    /// A file with nothing in it yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a tensor, which may be any view.
    pub fn tensor<T: Element>(mut self, name: impl Into<String>, tensor: &Tensor<T>) -> Self {
        let (shape, tensor) = (tensor.shape().to_vec(), tensor.clone());
        let write = Box::new(move |file: &mut NewFile| write_elements(&tensor, file));
        self.tensors.push(Entry { name: name.into(), dtype: T::DTYPE, shape, write });
        self
    }

    /// Adds free-form text to the header.
    pub fn metadata(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.metadata.insert(key.into(), value.into());
        self
    }

    /// Writes the file, a few megabytes at a time. If that fails, a file that was at `path` stays as
    /// it was.
    ///
    /// # Errors
    /// Also if two tensors have one name.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let entries = self.in_file_order()?;
        let header = self.header(&entries)?;
        let mut text = serde_json::to_vec(&header).map_err(refusal)?;
        text.resize(text.len().next_multiple_of(size_of::<u64>()), b' ');
        if text.len() > MAX_HEADER_BYTES {
            return Err(refusal(format!("the header is over {MAX_HEADER_BYTES} bytes")));
        }

        let len = (size_of::<u64>() + text.len()).saturating_add(header.data_len());
        let mut file = NewFile::create(path.as_ref(), len as u64)?;
        file.write(&(text.len() as u64).to_le_bytes())?;
        file.write(&text)?;
        entries.iter().try_for_each(|(_, entry)| (entry.write)(&mut file))?;
        file.commit()
    }

    /// The widest types first, so that every tensor is aligned; then by name.
    fn in_file_order(&self) -> Result<Vec<(Dtype, &Entry)>> {
        let mut by_name = BTreeMap::new();
        for entry in &self.tensors {
            let dtype = serde_json::from_value(entry.dtype.name().to_uppercase().into());
            let typed = (dtype.map_err(refusal)?, entry);
            if entry.name == METADATA || by_name.insert(&entry.name, typed).is_some() {
                return Err(refusal(format!("the name `{}` is taken", entry.name)));
            }
        }
        let mut entries = Vec::from_iter(by_name.into_values());
        entries.sort_by_key(|&(dtype, _)| Reverse::<Dtype>(dtype));
        Ok(entries)
    }

    fn header(&self, entries: &[(Dtype, &Entry)]) -> Result<Metadata> {
        let mut tensors = Vec::new();
        let mut start = 0usize;
        for &(dtype, Entry { name, shape, .. }) in entries {
            let bits = shape.iter().fold(dtype.bitsize(), |bits, &size| bits.saturating_mul(size));
            let end = start.checked_add(bits / 8).filter(|_| bits < usize::MAX);
            let end =
                end.ok_or_else(|| refusal(format!("the file's size overflows at `{name}`")))?;
            let info = TensorInfo { dtype, shape: shape.clone(), data_offsets: (start, end) };
            tensors.push((name.clone(), info));
            start = end;
        }
        let metadata = Some(self.metadata.clone()).filter(|metadata| !metadata.is_empty());
        Metadata::new(metadata, tensors).map_err(refusal)
    }
}

fn refusal(cause: impl Display) -> Error {
    Error::invalid("saving safetensors", cause)
}

impl fmt::Debug for SafetensorsWriter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = self.tensors.iter().map(|entry| &entry.name).collect();
        write!(f, "SafetensorsWriter({names:?})")
    }
}
