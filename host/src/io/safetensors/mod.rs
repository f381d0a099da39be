//! safetensors files.

mod shards;
mod writer;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use safetensors::Dtype;
use safetensors::tensor::Metadata;
use serde_json::{Map, Value};

pub use self::writer::SafetensorsWriter;
use super::StoredTensor;
use super::catalog::Catalog;
use super::mapped::{MappedFile, end_within};
use super::stored::Source;
use crate::Result;

/// The format's own limit.
const MAX_HEADER_BYTES: usize = 100_000_000;
/// The name in a header that is no tensor's.
const METADATA: &str = "__metadata__";

/// A memory-mapped safetensors file, or all the shards of a checkpoint. No other program may change
/// them while they are open.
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
    tensors: Catalog,
    metadata: BTreeMap<String, String>,
}

impl Safetensors {
    /// Maps the files and checks their headers. No elements are read yet.
    ///
    /// `path` is a safetensors file, the index of a sharded checkpoint (such as
    /// `model.safetensors.index.json`), or a folder with one index or else one file.
    ///
    /// # Errors
    /// Also if a shard is missing, lies outside the index's folder, or lacks a tensor that the index
    /// places in it; and if a folder has several checkpoints.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        if path.is_dir() {
            return shards::open_folder(path);
        }
        let file = MappedFile::open(path)?;
        if shards::is_index(&file.bytes) { shards::open_index(&file) } else { Self::parse(&file) }
    }

    /// Every tensor, in the order of their names.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &StoredTensor> {
        self.tensors.iter()
    }

    /// The tensor called `name`.
    pub fn get(&self, name: &str) -> Result<&StoredTensor> {
        self.tensors.get(name)
    }

    /// The header's free-form text. For a sharded checkpoint it is that of the index and then of
    /// each shard, and the first value of a key counts.
    pub fn metadata(&self) -> &BTreeMap<String, String> {
        &self.metadata
    }

    fn parse(file: &Arc<MappedFile>) -> Result<Self> {
        let within = |end| end_within(end, file.bytes.len()).map_err(|cause| file.error(cause));
        let bad_header = |cause| file.error(format!("bad header: {cause}"));
        let header_len = header_len(&file.bytes).ok_or_else(|| {
            let symptom = format!("it starts with no header of up to {MAX_HEADER_BYTES} bytes");
            file.is_not("a safetensors file", symptom)
        })?;
        let start = within((size_of::<u64>() + header_len) as u128)?;
        let mut entries =
            serde_json::from_slice(&file.bytes[size_of::<u64>()..start]).map_err(bad_header)?;
        let mut unknown = disguise_unknown_types(&mut entries);
        // This also checks that the tensors' ranges fit their shapes and follow without gaps.
        let header: Metadata = serde_json::from_value(entries.into()).map_err(bad_header)?;
        let extra = file.bytes.len() - within(start as u128 + header.data_len() as u128)?;
        if extra > 0 {
            return Err(file.error(format!("{extra} bytes follow the last tensor")));
        }

        let tensors = header.tensors().into_iter().map(|(name, info)| {
            let (dtype, shape) = unknown
                .remove(&name)
                .unwrap_or_else(|| (info.dtype.to_string(), info.shape.clone()));
            let source = Source::Mapped(start + info.data_offsets.0..start + info.data_offsets.1);
            StoredTensor::new(file, name, dtype.to_lowercase(), shape, source)
        });
        let tensors = Catalog::new(&file.path, tensors)?;
        Ok(Self { tensors, metadata: header.metadata().clone().into_iter().flatten().collect() })
    }
}

/// The length of the header, if `bytes` start as a safetensors file does.
pub(super) fn header_len(bytes: &[u8]) -> Option<usize> {
    let (&len, header) = bytes.split_first_chunk()?;
    let len = usize::try_from(u64::from_le_bytes(len)).ok()?;
    (len <= MAX_HEADER_BYTES && header.trim_ascii_start().starts_with(b"{")).then_some(len)
}

/// The format keeps gaining types, and the crate refuses a whole file for one that it does not know.
/// This turns such tensors into plain bytes, and gives their real types and shapes.
fn disguise_unknown_types(
    entries: &mut Map<String, Value>,
) -> BTreeMap<String, (String, Vec<usize>)> {
    let disguise = |(name, entry): (&String, &mut Value)| {
        let dtype = entry["dtype"].as_str()?.to_owned();
        // A known type in small letters must not pass for bytes, since it would be loaded.
        let is_known = serde_json::from_value::<Dtype>(dtype.to_uppercase().into()).is_ok();
        if is_known {
            return None;
        }
        let shape = serde_json::from_value(entry["shape"].clone()).ok()?;
        let [start, end]: [u64; 2] = serde_json::from_value(entry["data_offsets"].clone()).ok()?;
        (entry["dtype"], entry["shape"]) = ("U8".into(), [end.checked_sub(start)?].into());
        Some((name.clone(), (dtype, shape)))
    };
    entries.iter_mut().filter(|(name, _)| *name != METADATA).filter_map(disguise).collect()
}
