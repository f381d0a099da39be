//! Tensors in files, and in other crates' types.

mod decode;
mod file;
#[cfg(feature = "ndarray")]
mod ndarray;
mod npy;
mod safetensors;
mod stored;

pub use self::safetensors::{Safetensors, SafetensorsWriter};
pub use self::stored::StoredTensor;

const _: () = assert!(cfg!(target_endian = "little"), "files are written as memory holds them");
