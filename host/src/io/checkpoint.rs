//! A model's weights, by the names of its parts.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::sync::Arc;

use super::StoredTensor;
use crate::{Device, Error, Float, Generator, QuantizedTensor, Result, Tensor};

/// The tensors of a file whose names start alike, on their way to a device. Each is asked for with
/// the shape that the model expects, so a file of another model is refused by name.
///
/// ```
/// use warpsmith::{Checkpoint, Device, Safetensors, SafetensorsWriter, Tensor, bf16};
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("model.safetensors");
/// let device = Device::best()?;
/// let weight = Tensor::<f32>::zeros(&device, [4, 3])?;
/// SafetensorsWriter::new().tensor("layers.0.up.weight", &weight).save(&path)?;
///
/// let layer = Checkpoint::new(&device, Safetensors::open(&path)?.iter()).at("layers").at(0);
/// let up: Tensor<bf16> = layer.tensor("up.weight", [4, 3])?;
/// assert!(layer.tensor::<bf16>("up.weight", [3, 4]).is_err());
/// assert!(!layer.contains("up.bias"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Checkpoint {
    device: Device,
    prefix: String,
    source: Source,
}

#[derive(Clone)]
enum Source {
    Stored(Arc<BTreeMap<String, StoredTensor>>),
    Seeded(u64),
}

impl Checkpoint {
    /// All the tensors of a [`Safetensors`](crate::Safetensors), [`Gguf`](crate::Gguf) or
    /// [`Npz`](crate::Npz), as its `iter` gives them.
    pub fn new<'a>(device: &Device, tensors: impl IntoIterator<Item = &'a StoredTensor>) -> Self {
        let by_name = tensors.into_iter().map(|tensor| (tensor.name().into(), tensor.clone()));
        Self {
            device: device.clone(),
            prefix: String::new(),
            source: Source::Stored(Arc::new(by_name.collect())),
        }
    }

    /// Makes up any tensor that is asked for, to time or test a model without its file. A vector is
    /// near 1, and the rows of anything else have a length near 1. Each depends on its name and `seed`.
    pub fn seeded(device: &Device, seed: u64) -> Self {
        Self { device: device.clone(), prefix: String::new(), source: Source::Seeded(seed) }
    }

    /// Where the tensors go.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Those whose names go on with `part` and a dot.
    pub fn at(&self, part: impl Display) -> Self {
        Self { prefix: format!("{}{part}.", self.prefix), ..self.clone() }
    }

    /// Whether the file has this tensor. A seeded checkpoint has no file.
    pub fn contains(&self, name: &str) -> bool {
        matches!(&self.source, Source::Stored(tensors) if tensors.contains_key(&self.full(name)))
    }

    /// Reads a tensor of any type, as [`StoredTensor::convert`] does.
    pub fn tensor<T: Float>(&self, name: &str, shape: impl AsRef<[usize]>) -> Result<Tensor<T>> {
        let shape = shape.as_ref();
        let seed = match &self.source {
            Source::Stored(tensors) => {
                return self.find(tensors, name, shape)?.convert(&self.device);
            }
            Source::Seeded(seed) => self
                .full(name)
                .bytes()
                .fold(*seed, |seed, byte| seed.wrapping_mul(257).wrapping_add(byte.into())),
        };
        let noise = Generator::new(&self.device, seed)?.normal::<T>(shape)?;
        match shape {
            [] | [_] => noise.scale(0.1)? + 1.0,
            [_, row @ ..] => noise.scale((row.iter().product::<usize>() as f32).sqrt().recip()),
        }
    }

    /// Reads a tensor in its blocks, if it is stored so.
    pub fn quantized(
        &self,
        name: &str,
        shape: impl AsRef<[usize]>,
    ) -> Result<Option<QuantizedTensor>> {
        let Source::Stored(tensors) = &self.source else { return Ok(None) };
        let stored = self.find(tensors, name, shape.as_ref())?;
        stored.quant_type().map(|_| stored.load_quantized(&self.device)).transpose()
    }

    fn full(&self, name: &str) -> String {
        self.prefix.clone() + name
    }

    fn find<'a>(
        &self,
        tensors: &'a BTreeMap<String, StoredTensor>,
        name: &str,
        shape: &[usize],
    ) -> Result<&'a StoredTensor> {
        let name = self.full(name);
        match tensors.get(&name) {
            Some(stored) if stored.shape() == shape => Ok(stored),
            Some(stored) => {
                Err(stored
                    .error(format!("it is {:?}, and the model needs {shape:?}", stored.shape())))
            }
            None => Err(Error::invalid("checkpoint", format!("there is no tensor `{name}`"))),
        }
    }
}

impl fmt::Debug for Checkpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Checkpoint({:?}, on {})", self.prefix, self.device)
    }
}
