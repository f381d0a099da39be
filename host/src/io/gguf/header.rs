//! The header of one GGUF file.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::cursor::{Cursor, Parsed};
use super::types::Storage;
use super::{GgufValue, MAGIC};
use crate::Result;
use crate::io::StoredTensor;
use crate::io::mapped::{MappedFile, end_within};
use crate::io::stored::Source;
use crate::tensor::MAX_RANK;

/// The most tensors of a file, and the most keys.
const MAX_ENTRIES: usize = 1 << 16;
const DEFAULT_ALIGNMENT: usize = 32;

pub(super) struct Header {
    pub metadata: BTreeMap<String, GgufValue>,
    pub tensors: Vec<StoredTensor>,
}

impl Header {
    pub fn parse(file: &Arc<MappedFile>) -> Result<Self> {
        if !file.bytes.starts_with(MAGIC) {
            return Err(file.is_not("a GGUF file", "it does not start with `GGUF`"));
        }
        Self::read(file).map_err(|cause| file.error(cause))
    }

    fn read(file: &Arc<MappedFile>) -> Parsed<Self> {
        let cursor = &mut Cursor::new(&file.bytes, MAGIC.len());
        match cursor.number::<u32>()? {
            2 | 3 => {}
            version if matches!(version.swap_bytes(), 1..=3) => {
                return Err("it is big-endian: gguf-convert-endian turns it round".into());
            }
            version => return Err(format!("it is GGUF version {version}, and 2 and 3 are read")),
        }
        let tensors = cursor.count("tensors", 24, MAX_ENTRIES)?;
        let keys = cursor.count("keys", 13, MAX_ENTRIES)?;
        let metadata = read_metadata(cursor, keys)?;
        let entries = (0..tensors).map(|_| Entry::read(cursor)).collect::<Parsed<Vec<_>>>()?;

        let alignment = match metadata.get("general.alignment") {
            None => DEFAULT_ALIGNMENT,
            Some(value) => (value.as_integer().filter(|bytes: &u32| bytes.is_power_of_two()))
                .ok_or("`general.alignment` is not a power of two")?
                as usize,
        };
        let data = cursor.position.next_multiple_of(alignment);
        let mut placed = entries
            .into_iter()
            .map(|entry| match entry.range(data, alignment, file.bytes.len()) {
                Ok(range) => Ok((range, entry)),
                Err(cause) => Err(format!("tensor `{}`: {cause}", entry.name)),
            })
            .collect::<Parsed<Vec<_>>>()?;
        placed.sort_unstable_by_key(|(range, _)| (range.start, range.end));
        if let Some([(_, a), (_, b)]) = placed.array_windows().find(|[a, b]| a.0.end > b.0.start) {
            return Err(format!("the tensors `{}` and `{}` overlap", a.name, b.name));
        }
        let tensors = placed.into_iter().map(|(range, entry)| entry.stored(file, range)).collect();
        Ok(Self { metadata, tensors })
    }
}

fn read_metadata(cursor: &mut Cursor, keys: usize) -> Parsed<BTreeMap<String, GgufValue>> {
    let mut metadata = BTreeMap::new();
    for _ in 0..keys {
        let key = cursor.name()?;
        let value = GgufValue::parse(cursor).map_err(|cause| format!("key `{key}`: {cause}"))?;
        if metadata.insert(key.clone(), value).is_some() {
            return Err(format!("two keys are named `{key}`"));
        }
    }
    Ok(metadata)
}

/// What the header says of a tensor.
struct Entry {
    name: String,
    shape: Vec<usize>,
    type_id: u32,
    /// From the start of all the tensors' data.
    offset: u64,
}

impl Entry {
    fn read(cursor: &mut Cursor) -> Parsed<Self> {
        let (name, rank) = (cursor.name()?, cursor.number::<u32>()? as usize);
        if rank > MAX_RANK {
            return Err(format!(
                "tensor `{name}`: it has {rank} axes, and the limit is {MAX_RANK}"
            ));
        }
        let sizes = (0..rank).map(|_| cursor.number().map(|size: u64| size as usize));
        let mut shape = sizes.collect::<Parsed<Vec<_>>>()?;
        shape.reverse();
        Ok(Self { name, shape, type_id: cursor.number()?, offset: cursor.number()? })
    }

    /// Its bytes in a file of `file_len`. That of an unknown type has none that we know of.
    fn range(&self, data: usize, alignment: usize, file_len: usize) -> Parsed<Range<usize>> {
        let shape = &self.shape;
        let len = (shape.iter().try_fold(1usize, |len, &size| len.checked_mul(size)))
            .ok_or_else(|| format!("the size of {shape:?} overflows"))?;
        let bytes = match Storage::of(self.type_id) {
            Some(Storage { name, elements, .. })
                if !shape.last().unwrap_or(&1).is_multiple_of(elements) =>
            {
                return Err(format!("a row of {shape:?} is not whole {name} blocks of {elements}"));
            }
            Some(Storage { elements, bytes, .. }) => (len / elements) as u128 * bytes as u128,
            None => 0,
        };
        if !self.offset.is_multiple_of(alignment as u64) {
            return Err(format!("its offset {} is no multiple of {alignment}", self.offset));
        }
        if bytes == 0 {
            return Ok(0..0);
        }
        let end = end_within(data as u128 + u128::from(self.offset) + bytes, file_len)?;
        Ok(end - bytes as usize..end)
    }

    fn stored(self, file: &Arc<MappedFile>, range: Range<usize>) -> StoredTensor {
        let storage = Storage::of(self.type_id);
        let name = storage.as_ref().map_or(format!("type {}", self.type_id), |it| it.name.into());
        let source = match storage {
            Some(Storage { format: Some(format), .. }) => Source::Quantized(format, range),
            Some(Storage { elements: 1, .. }) => Source::Mapped(range),
            _ => Source::Unsupported(format!("it holds {name}, which warpsmith does not decode")),
        };
        StoredTensor::new(file, self.name, name, self.shape, source)
    }
}
