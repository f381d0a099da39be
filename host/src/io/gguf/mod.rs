//! GGUF files. The parser is ours so that every count is held to a limit and to the file's size
//! before it is acted on.

mod cursor;
mod header;
mod parts;
mod types;
mod value;

use std::collections::BTreeMap;
use std::path::Path;

use self::header::Header;
pub use self::value::GgufValue;
use super::StoredTensor;
use super::catalog::Catalog;
use super::mapped::MappedFile;
use crate::Result;

pub(super) const MAGIC: &[u8] = b"GGUF";

/// A memory-mapped GGUF file of version 2 or 3, or all the parts of a split one. No other program
/// may change them while they are open.
///
/// Shapes are given outermost first, as everywhere in warpsmith: the reverse of ggml's order.
///
/// ```no_run
/// use warpsmith::{Device, Gguf, Matmul, Tensor, bf16};
///
/// let device = Device::best()?;
/// let file = Gguf::open("model-Q4_K_M.gguf")?;
/// println!("{:?}", file.metadata().get("general.architecture").and_then(|name| name.as_str()));
///
/// let weights = file.get("blk.0.ffn_up.weight")?.load_quantized(&device)?;
/// let x = Tensor::<bf16>::randn(&device, [1, weights.shape()[1]], 1)?;
/// let y = Matmul::quantized(&x, &weights).run()?;
/// # Ok::<(), warpsmith::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Gguf {
    tensors: Catalog,
    metadata: BTreeMap<String, GgufValue>,
}

impl Gguf {
    /// Maps the files and checks their headers. No elements are read yet.
    ///
    /// `path` is a GGUF file, any part of a split one, or a folder with one model.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let path = if path.is_dir() { &parts::only_model(path)? } else { path };
        let Header { metadata, tensors } =
            parts::joined(path, Header::parse(&MappedFile::open(path)?)?)?;
        Ok(Self { tensors: Catalog::new(path, tensors)?, metadata })
    }

    /// Every tensor, in the order of their names.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &StoredTensor> {
        self.tensors.iter()
    }

    /// The tensor called `name`.
    pub fn get(&self, name: &str) -> Result<&StoredTensor> {
        self.tensors.get(name)
    }

    /// The header's keys and values. Of the parts of a split file, the first with a key counts.
    pub fn metadata(&self) -> &BTreeMap<String, GgufValue> {
        &self.metadata
    }
}
