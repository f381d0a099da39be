//! Scaled dot-product attention.

use std::fmt;

use warpsmith_kernels::attention::{Scoring, Sight};

use crate::backend::{cpu, gpu};
use crate::problem::attention::{Attending, MAX_HEAD_SIZE};
use crate::tensor::Reading;
use crate::{
    AnyTensor, DType, Destination, Error, Float, FloatOrBool, IndexElement, Precision, Result,
    Tensor, TensorMut,
};

const OP: &str = "attention";

/// `softmax(scale * q @ kᵀ + mask) @ v`, in one pass that never stores the scores.
///
/// | Tensor | Shape |
/// |---|---|
/// | `q` | `[batch, heads, queries, head size]` |
/// | `k` | `[batch, key heads, keys, head size]` |
/// | `v` | `[batch, key heads, keys, value size]` |
/// | the result | `[batch, heads, queries, value size]` |
///
/// Each may be any view. Consecutive heads share a key head, and a batch of 1 serves every row. Both
/// sizes are at most 512. The queries are the *last* positions of their row's keys, and one that sees
/// no key gives zeros.
///
/// ```
/// use warpsmith::{Attention, Device, Tensor, bf16};
///
/// let device = Device::best()?;
/// let q = Tensor::<bf16>::randn(&device, [2, 8, 1, 64], 1)?;
/// let cache = Tensor::<bf16>::randn(&device, [2, 2, 1024, 64], 2)?;
/// let live = Tensor::from_slice(&device, &[17, 300], [2])?;
///
/// // The heads are merged as they are written.
/// let mut merged = Tensor::zeros(&device, [2, 1, 8, 64])?;
/// let attention = Attention::new(&q, &cache, &cache).causal().key_lengths(&live);
/// attention.run_into(&mut merged.view_mut()?.transpose(1, 2)?)?;
/// assert_eq!(merged.transpose(1, 2)?.to_vec()?, attention.run()?.to_vec()?);
/// # Ok::<(), warpsmith::Error>(())
/// ```
#[derive(Clone)]
#[must_use = "nothing is computed until `run` or `run_into`"]
pub struct Attention<T> {
    q: Tensor<T>,
    k: Tensor<T>,
    v: Tensor<T>,
    options: Options,
}

#[derive(Clone, Default)]
struct Options {
    scale: Option<f32>,
    causal: bool,
    window: Option<usize>,
    softcap: Option<f32>,
    mask: Option<AnyTensor>,
    lengths: Option<AnyTensor>,
    /// Whether those leave out the queries.
    lengths_are_starts: bool,
    table: Option<AnyTensor>,
    precision: Precision,
}

impl<T: Float> Attention<T> {
    /// Every query sees every key.
    pub fn new(q: &Tensor<T>, k: &Tensor<T>, v: &Tensor<T>) -> Self {
        Self { q: q.clone(), k: k.clone(), v: v.clone(), options: Options::default() }
    }

    /// Multiplies the products. The default is `1 / sqrt(head size)`.
    pub fn scale(mut self, scale: f32) -> Self {
        self.options.scale = Some(scale);
        self
    }

    /// Hides the keys after a query's position. Unlike PyTorch's `is_causal`, that aligns the last
    /// query with the last key, as decoding needs.
    pub fn causal(mut self) -> Self {
        self.options.causal = true;
        self
    }

    /// Hides the keys that are `window` positions or more from a query's, to either side. It is at
    /// least 1.
    pub fn window(mut self, window: usize) -> Self {
        self.options.window = Some(window);
        self
    }

    /// Replaces each scaled product `s` by `cap * tanh(s / cap)`, before the mask. It is positive.
    pub fn softcap(mut self, cap: f32) -> Self {
        self.options.softcap = Some(cap);
        self
    }

    /// A mask that broadcasts to `[batch, heads, queries, keys]`. One of [`Bool`](crate::Bool) is true
    /// where a key is seen. One of `T` or f32 is added to the scores.
    pub fn mask<M: FloatOrBool>(mut self, mask: &Tensor<M>) -> Self {
        self.options.mask = Some(mask.clone().into());
        self
    }

    /// How many keys are live in each batch row: `[batch]`, or one number for all. What lies beyond
    /// is never read, and costs nothing. A length out of range counts as 0, and is reported as a
    /// [bad index](Tensor#indices-on-the-device) is.
    pub fn key_lengths<I: IndexElement>(mut self, lengths: &Tensor<I>) -> Self {
        (self.options.lengths, self.options.lengths_are_starts) =
            (Some(lengths.clone().into()), false);
        self
    }

    /// As [`key_lengths`](Self::key_lengths), by the position of each batch row's first query.
    pub(super) fn starting_at<I: IndexElement>(self, start: &Tensor<I>) -> Self {
        let mut attention = self.key_lengths(start);
        attention.options.lengths_are_starts = true;
        attention
    }

    /// Takes `k` and `v` as a paged cache, `[blocks, key heads, keys of a block, size]`. `table` is
    /// `[batch, blocks of a row]`, and names each row's blocks in order. Only the entries of live keys
    /// are read. A block out of range reads as zeros, and is reported as a length is.
    pub fn block_table<I: IndexElement>(mut self, table: &Tensor<I>) -> Self {
        self.options.table = Some(table.clone().into());
        self
    }

    /// How f32 is multiplied. Halves are multiplied exactly, with the weights rounded to their type.
    pub fn precision(mut self, precision: Precision) -> Self {
        self.options.precision = precision;
        self
    }

    /// Computes the result into a new, contiguous tensor.
    pub fn run(&self) -> Result<Tensor<T>> {
        let (call, shape) = self.check()?;
        // SAFETY: `execute` writes every element, or fails and the tensor is dropped.
        let mut out = unsafe { Tensor::uninit(self.q.device(), shape) }?;
        execute(&call, out.view_mut()?)?;
        Ok(out)
    }

    /// Computes it with each query's heads side by side, as the next layer reads them:
    /// `[batch, queries, heads * value size]`.
    pub fn run_merged(&self) -> Result<Tensor<T>> {
        let (call, [batch, heads, queries, columns]) = self.check()?;
        // SAFETY: as in `run`.
        let mut out = unsafe { Tensor::uninit(self.q.device(), [batch, queries, heads, columns]) }?;
        execute(&call, out.view_mut()?.transpose(1, 2)?)?;
        out.flatten(2, 3)
    }

    /// Computes the result into `out`, which has its shape and may have any strides.
    pub fn run_into(&self, out: &mut impl Destination<T>) -> Result<()> {
        let (call, shape) = self.check()?;
        self.q.device().ensure_same(OP, out.device())?;
        if out.shape() != shape {
            return Err(Error::invalid(
                OP,
                format!("the result is {shape:?} and the destination {:?}", out.shape()),
            ));
        }
        execute(&call, out.view_mut()?)
    }

    fn check(&self) -> Result<(Attending<'_>, [usize; 4])> {
        self.options.check([&self.q, &self.k, &self.v].map(Tensor::reading))
    }
}

fn execute<T: Float>(call: &Attending, mut out: TensorMut<'_, T>) -> Result<()> {
    let (device, &[batch, heads, queries, columns]) = (call.q.device, out.shape()) else {
        unreachable!("it has four axes")
    };
    if out.layout().is_empty() {
        return Ok(());
    }
    let Some(gpu) = device.gpu() else {
        let (key_heads, group) = (call.k.shape()[1], call.group());
        let by_rows = [batch, key_heads, queries, group, columns];
        // SAFETY: every element is written, unless it fails.
        let results = unsafe {
            Tensor::written(device, by_rows, |mut y| {
                cpu::attention::run(call, T::FLOAT_TYPE, &mut y)
            })
        }?;
        return out
            .reshape([batch, key_heads, group, queries, columns])?
            .copy_from(&results.transpose(2, 3)?);
    };
    let direct = out.reborrow().writing();
    if direct.is_in_packs(2) {
        return gpu::attention::run(call, gpu, &direct);
    }
    let in_pairs = [batch, heads, queries, columns.next_multiple_of(2)];
    // SAFETY: the kernels write every element.
    let results =
        unsafe { Tensor::written(device, in_pairs, |y| gpu::attention::run(call, gpu, &y)) }?;
    out.copy_from(&results.narrow(3, 0, columns)?)
}

fn refuse<R>(cause: String) -> Result<R> {
    Err(Error::invalid(OP, cause))
}

impl Options {
    /// The call in full, and the shape of its result.
    fn check<'a>(&'a self, [q, k, v]: [Reading<'a>; 3]) -> Result<(Attending<'a>, [usize; 4])> {
        let [mask, lengths, table] = [&self.mask, &self.lengths, &self.table]
            .map(|tensor| tensor.as_ref().map(AnyTensor::reading));
        for other in [&mask, &lengths, &table].into_iter().flatten().chain([&k, &v]) {
            q.device.ensure_same(OP, other.device)?;
        }
        let ([batch, heads, queries, head_size], [first, key_heads, len, value_size]) =
            sizes(&q, &k, &v)?;

        let keys = match table.as_ref().map(Reading::shape) {
            None => len,
            Some(&[rows, blocks]) if rows == batch && (first > 0 || blocks == 0) => {
                blocks.saturating_mul(len)
            }
            Some(&[rows, _]) if rows == batch => {
                return refuse(format!(
                    "k has shape {:?}, with no block for block_table to name",
                    k.shape()
                ));
            }
            Some(shape) => {
                return refuse(format!(
                    "block_table has shape {shape:?}, and must be [{batch}, blocks of a row]"
                ));
            }
        };
        let limit = Sight::LIMIT as usize;
        if keys.max(len).max(first).max(queries * heads) >= limit || batch * key_heads >= limit {
            let counted = "a row's keys, its queries over all heads, and the batch's key heads";
            return refuse(format!(
                "q has shape {:?} and k {:?}: {counted} must each be under {limit}",
                q.shape(),
                k.shape()
            ));
        }
        let spread = |name: &str, tensor: Reading<'a>, shape: &[usize]| {
            let layout = tensor.layout;
            tensor.broadcast_to(shape).ok_or_else(|| {
                Error::invalid(
                    OP,
                    format!(
                        "{name} has shape {:?}, which does not broadcast to {shape:?}",
                        layout.shape()
                    ),
                )
            })
        };
        let outer = if table.is_some() { first } else { batch };
        let (k, v) = (
            spread("k", k, &[outer, key_heads, len, head_size])?,
            spread("v", v, &[outer, key_heads, len, value_size])?,
        );
        let mask =
            mask.map(|mask| spread("mask", mask, &[batch, heads, queries, keys])).transpose()?;
        let (name, length_lead) =
            if self.lengths_are_starts { ("start", queries) } else { ("key_lengths", 0) };
        if length_lead > keys {
            return Err(Error::invalid(
                OP,
                format!("{queries} queries are more than a cache of {keys} holds"),
            ));
        }
        let lengths = lengths.map(|lengths| spread(name, lengths, &[batch])).transpose()?;
        let (sight, scoring) = (self.sight()?, self.scoring(q.dtype, head_size)?);
        let call = Attending {
            q,
            k,
            v,
            mask,
            lengths,
            length_lead,
            table,
            keys,
            sight,
            scoring,
            precision: self.precision,
        };
        Ok((call, [batch, heads, queries, value_size]))
    }

    fn sight(&self) -> Result<Sight> {
        let Some(reach) = self.window.unwrap_or(usize::MAX).checked_sub(1) else {
            return refuse("the window is 0, which leaves no key".into());
        };
        let back = reach.min(Sight::LIMIT as usize) as i32;
        Ok(Sight { back, ahead: if self.causal { 0 } else { back } })
    }

    fn scoring(&self, dtype: DType, head_size: usize) -> Result<Scoring> {
        let scale = self.scale.unwrap_or((head_size as f64).sqrt().recip() as f32);
        let added = self.mask.as_ref().map(AnyTensor::dtype).filter(|&mask| mask != DType::Bool);
        match (self.softcap, added) {
            _ if !scale.is_finite() => refuse(format!("the scale is {scale}; it must be finite")),
            (Some(cap), _) if !(cap > 0.0 && cap.is_finite() && (scale / cap).is_finite()) => {
                refuse(format!("the softcap is {cap}; it must be finite and positive"))
            }
            (_, Some(mask)) if mask != dtype && mask != DType::F32 => refuse(format!(
                "the mask is {mask}, and must be bool, f32 or the queries' type, {dtype}"
            )),
            _ => Ok(Scoring::new(scale, self.softcap, added.is_some())),
        }
    }
}

/// The shapes of `q` and of `v`, once the three agree.
fn sizes(q: &Reading, k: &Reading, v: &Reading) -> Result<([usize; 4], [usize; 4])> {
    let four = |name: &str, tensor: &Reading| match *tensor.shape() {
        [a, b, c, size] if size <= MAX_HEAD_SIZE => Ok([a, b, c, size]),
        [_, _, _, size] => {
            refuse(format!("the head size of {name} is {size}, and the limit is {MAX_HEAD_SIZE}"))
        }
        ref shape => refuse(format!(
            "{name} has shape {shape:?}, and must be [batch, heads, length, head size]"
        )),
    };
    let (q, k, v) = (four("q", q)?, four("k", k)?, four("v", v)?);
    if q[3] != k[3] || q[3] == 0 {
        return refuse(format!(
            "q has shape {q:?} and k {k:?}: they need one head size, of at least 1"
        ));
    }
    if k[..3] != v[..3] {
        return refuse(format!(
            "k has shape {k:?} and v {v:?}: they may differ only in the last axis"
        ));
    }
    if !q[1].is_multiple_of(k[1]) {
        return refuse(format!("the {} heads of k do not divide the {} of q", k[1], q[1]));
    }
    Ok((q, v))
}

impl<T: Float> fmt::Debug for Attention<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Attention<{}>({:?} over {:?})", T::DTYPE, self.q.shape(), self.k.shape())
    }
}
