//! The keys and values that a layer of a language model has seen.

use std::fmt;

use crate::{Attention, Device, Error, Float, IndexElement, Result, Tensor};

/// Keys and values of `[batch, key heads, capacity, head size]`, written in place at positions that
/// are on the device. So one [`Graph`](crate::Graph) serves every step of a generation.
///
/// ```
/// use warpsmith::{Device, KvCache, Tensor};
///
/// let device = Device::best()?;
/// let mut cache = KvCache::new(&device, [1, 1, 128, 4])?;
/// let token = Tensor::full(&device, [1, 1, 1, 4], 2.0f32)?;
/// let position = Tensor::from_slice(&device, &[0], [1])?;
/// cache.write(&position, &token, &token)?;
/// assert_eq!(cache.attention(&token, &(&position + 1)?).run()?.to_vec()?, [2.0; 4]);
/// # Ok::<(), warpsmith::Error>(())
/// ```
pub struct KvCache<T> {
    keys: Tensor<T>,
    values: Tensor<T>,
}

impl<T: Float> KvCache<T> {
    /// An empty cache of `[batch, key heads, capacity, head size]`.
    pub fn new(device: &Device, shape: [usize; 4]) -> Result<Self> {
        Ok(Self { keys: Tensor::zeros(device, shape)?, values: Tensor::zeros(device, shape)? })
    }

    /// The positions that it has room for.
    pub fn capacity(&self) -> usize {
        self.keys.shape()[2]
    }

    /// Stores `[batch, key heads, n, head size]` of each at `n` distinct positions. One past the
    /// capacity is reported as a [bad index](Tensor#indices-on-the-device) is.
    pub fn write<I: IndexElement>(
        &mut self,
        positions: &Tensor<I>,
        keys: &Tensor<T>,
        values: &Tensor<T>,
    ) -> Result<()> {
        if keys.shape() != values.shape() {
            let shapes =
                format!("the keys are {:?} and the values {:?}", keys.shape(), values.shape());
            return Err(Error::invalid("kv_cache", shapes));
        }
        self.keys.index_copy(2, positions, keys)?;
        self.values.index_copy(2, positions, values)
    }

    /// The causal attention of the last queries of sequences that have these `lengths` so far.
    /// Drop it before the next [`write`](Self::write), which would otherwise copy the cache.
    pub fn attention<I: IndexElement>(
        &self,
        queries: &Tensor<T>,
        lengths: &Tensor<I>,
    ) -> Attention<T> {
        Attention::new(queries, &self.keys, &self.values).causal().key_lengths(lengths)
    }
}

impl<T: Float> fmt::Debug for KvCache<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "KvCache<{}>({:?})", T::DTYPE, self.keys.shape())
    }
}
