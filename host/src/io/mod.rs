//! Tensors in files, and in other crates' types.
//!
//! Each format parses its headers into [`StoredTensor`]s, which do all the loading.

mod catalog;
mod checkpoint;
mod decode;
mod gguf;
mod mapped;
#[cfg(feature = "ndarray")]
mod ndarray;
mod new_file;
mod npy;
mod npz;
mod recognise;
mod safetensors;
mod stored;
mod stream;
mod zip;

use std::fmt::Display;
use std::io;
use std::path::Path;

pub use self::checkpoint::Checkpoint;
pub use self::gguf::{Gguf, GgufValue};
pub use self::new_file::NewFile;
pub use self::npz::Npz;
pub use self::recognise::recognise_file;
pub use self::safetensors::{Safetensors, SafetensorsWriter};
pub use self::stored::StoredTensor;
use crate::Error;

const _: () = assert!(cfg!(target_endian = "little"), "files are written as memory holds them");

fn failed(path: &Path, cause: io::Error) -> Error {
    Error::File { path: path.into(), cause }
}

/// An error about what a file or a folder holds.
fn bad_content(path: &Path, cause: impl Display) -> Error {
    failed(path, io::Error::new(io::ErrorKind::InvalidData, cause.to_string()))
}

fn ensure_regular(metadata: &std::fs::Metadata) -> io::Result<()> {
    match metadata.is_file() {
        true => Ok(()),
        false => Err(io::Error::new(io::ErrorKind::InvalidInput, "not a regular file")),
    }
}
