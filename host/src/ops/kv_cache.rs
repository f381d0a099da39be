//! The keys and values that a layer of a language model has seen.

use std::fmt;

use crate::backend::{cpu, gpu};
use crate::problem::Flaw;
use crate::problem::attention::Rotation;
use crate::{Attention, Device, Error, Float, IndexElement, Result, Rope, Tensor};

const OP: &str = "kv_cache";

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
/// assert_eq!(cache.attention(&token, &position).run()?.to_vec()?, [2.0; 4]);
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
            return Err(Error::invalid(OP, shapes));
        }
        self.keys.index_copy(2, positions, keys)?;
        self.values.index_copy(2, positions, values)
    }

    /// All that lies between a layer's projection and its attention, in one kernel. The input of `rope` has the
    /// heads of the queries, then those of the keys, then those of the values. This stores the rotated keys and
    /// the plain values from the rope's [start](Rope::starting_at) on, and gives the rotated queries.
    ///
    /// ```
    /// # use warpsmith::{Device, KvCache, Rope, Tensor};
    /// # let device = Device::best()?;
    /// # let (cos, sin) = (Tensor::full(&device, [128, 8], 1.0)?, Tensor::zeros(&device, [128, 8])?);
    /// let mut cache = KvCache::new(&device, [1, 2, 128, 16])?;
    /// let heads = Tensor::<f32>::randn(&device, [1, 6 + 2 + 2, 5, 16], 1)?;
    /// let start = Tensor::from_slice(&device, &[0], [1])?;
    /// let queries = cache.append(&Rope::new(&heads, &cos, &sin).starting_at(&start))?;
    /// assert_eq!(cache.attention(&queries, &start).run()?.shape(), [1, 6, 5, 16]);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn append(&mut self, rope: &Rope<T>) -> Result<Tensor<T>> {
        let (x, tables) = (rope.input(), rope.tables_in_rows()?);
        let rotation = rope.check(&tables)?;
        let shape = self.queries_of(&rotation)?;
        if x.device().gpu().is_none() && !x.is_empty() {
            return self.append_on_cpu(rope, &rotation, shape[1]);
        }
        // SAFETY: the kernel writes every query.
        unsafe {
            Tensor::written(x.device(), shape, |y| {
                let cache = [self.keys.view_mut()?.writing(), self.values.view_mut()?.writing()];
                gpu::rope::run(&rotation, &y, Some(&cache))
            })
        }
    }

    /// The shape of the queries, if the rest of the heads suit the cache.
    fn queries_of(&self, Rotation { x, counts, .. }: &Rotation) -> Result<[usize; 4]> {
        self.keys.device().ensure_same(OP, x.device)?;
        let [[batch, heads, length, size], [rows, key_heads, capacity, key_size]] =
            [x.shape(), self.keys.shape()].map(|shape| [0, 1, 2, 3].map(|axis| shape[axis]));
        let cause = if !counts {
            "its positions must be consecutive: use `starting_at`"
        } else if [batch, size] != [rows, key_size] || heads <= 2 * key_heads {
            "they need the same batch and head size, and heads for queries, keys and values"
        } else if length > capacity {
            "it is longer than the cache"
        } else {
            return Ok([batch, heads - 2 * key_heads, length, size]);
        };
        Err(Error::invalid(
            OP,
            format!("the rope has {:?} and the cache {:?}: {cause}", x.shape(), self.keys.shape()),
        ))
    }

    fn append_on_cpu(
        &mut self,
        rope: &Rope<T>,
        rotation: &Rotation,
        heads: usize,
    ) -> Result<Tensor<T>> {
        let ([batch, key_heads], length) =
            ([0, 1].map(|axis| self.keys.shape()[axis]), rotation.x.shape()[2]);
        let limit = self.capacity().min(rotation.tables[0].shape()[0]);
        let start_of = |row: usize| {
            let start = rotation
                .positions
                .as_ref()
                .map_or(0, |at| cpu::gather::index_at(at)(row * at.layout.strides()[0]));
            let ends = [start, start.saturating_add(length as i64 - 1)];
            let bad = ends.into_iter().find(|&end| end as u64 >= limit as u64);
            bad.map_or(Ok(start as usize), |position| Err(Flaw::CachePosition.error(position)))
        };
        let (starts, rotated) =
            ((0..batch).map(start_of).collect::<Result<Vec<_>>>()?, rope.run()?);
        let keys = (&mut self.keys, rotated.narrow(1, heads, key_heads)?);
        let values = (&mut self.values, rope.input().narrow(1, heads + key_heads, key_heads)?);
        for (cache, new) in [keys, values] {
            for (row, &start) in starts.iter().enumerate() {
                cache
                    .narrow_mut(0, row, 1)?
                    .narrow(2, start, length)?
                    .copy_from(&new.narrow(0, row, 1)?)?;
            }
        }
        rotated.narrow(1, 0, heads)?.contiguous()
    }

    /// The causal attention of queries that stand from `start` on, which has a position for each batch row, or one
    /// for all. Drop it before the next [`write`](Self::write), which would otherwise copy the cache.
    pub fn attention<I: IndexElement>(
        &self,
        queries: &Tensor<T>,
        start: &Tensor<I>,
    ) -> Attention<T> {
        Attention::new(queries, &self.keys, &self.values).causal().starting_at(start)
    }
}

impl<T: Float> fmt::Debug for KvCache<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "KvCache<{}>({:?})", T::DTYPE, self.keys.shape())
    }
}
