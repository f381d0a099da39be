//! Turns plans into launches, for a real GPU and the simulator alike; one file per family.

pub(crate) mod attention;
pub(crate) mod conv;
pub(crate) mod elementwise;
pub(crate) mod gather;
pub(crate) mod group_norm;
pub(crate) mod held_norm;
pub(crate) mod held_softmax;
pub(crate) mod matmul;
pub(crate) mod normalize;
pub(crate) mod quantized;
pub(crate) mod random;
pub(crate) mod reduce;
pub(crate) mod remap;
pub(crate) mod resample;
pub(crate) mod rope;
pub(crate) mod scan;
pub(crate) mod sort;
pub(crate) mod transpose;

use warpsmith_device::instance::Instance;

use crate::{DType, Error, Result};

/// The one of a kernel's `instances` whose type parameter `name` is `dtype`, or else its word.
fn instance_for(
    instances: impl IntoIterator<Item = Instance, IntoIter: Clone>,
    name: &str,
    dtype: DType,
) -> Result<Instance> {
    let mut instances = instances.into_iter();
    let exact = instances.clone().find(|instance| instance.dtype(name) == Some(dtype));
    let found = exact.or_else(|| instances.find(|instance| instance.takes(name, dtype)));
    found.ok_or_else(|| Error::invalid("launch", format!("no kernel takes {dtype}")))
}
