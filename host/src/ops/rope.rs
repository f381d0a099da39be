//! Rotary position embedding.

use std::fmt;

use super::index::ensure_some_place;
use crate::backend::{cpu, gpu};
use crate::problem::attention::Rotation;
use crate::tensor::Reading;
use crate::{AnyTensor, Destination, Error, Float, IndexElement, Result, Tensor};

const OP: &str = "rope";

/// Turns pairs of a head's elements by angles that depend on the position, in f32, and rounds once.
///
/// `x` is any view of `[batch, heads, length, head size]`. The tables are `[positions, r]`: they
/// rotate the first `2r` elements of a head, and the others stay as they are. Element `i` pairs with
/// `i + r`, as in Llama's Hugging Face weights, unless the pairs are [`interleaved`](Self::interleaved).
///
/// ```
/// use warpsmith::{Device, Rope, Tensor};
///
/// let device = Device::best()?;
/// let cos = Tensor::from_slice(&device, &[1.0, 0.0], [2, 1])?;
/// let sin = Tensor::from_slice(&device, &[0.0, 1.0], [2, 1])?;
/// let x = Tensor::from_slice(&device, &[3.0f32, 4.0, 5.0], [1, 1, 1, 3])?;
/// let at = Tensor::from_slice(&device, &[1], [1])?;
/// assert_eq!(Rope::new(&x, &cos, &sin).positions(&at).run()?.to_vec()?, [-4.0, 3.0, 5.0]);
/// # Ok::<(), warpsmith::Error>(())
/// ```
#[derive(Clone)]
#[must_use = "nothing is computed until `run` or `run_into`"]
pub struct Rope<T> {
    x: Tensor<T>,
    tables: [Tensor<f32>; 2],
    positions: Positions,
    interleaved: bool,
}

#[derive(Clone)]
enum Positions {
    /// Consecutive, from 0 or from one for each sequence.
    From(Option<AnyTensor>),
    Each(AnyTensor),
}

impl<T: Float> Rope<T> {
    /// Rotates `x`, whose positions count from 0.
    pub fn new(x: &Tensor<T>, cos: &Tensor<f32>, sin: &Tensor<f32>) -> Self {
        Self {
            x: x.clone(),
            tables: [cos.clone(), sin.clone()],
            positions: Positions::From(None),
            interleaved: false,
        }
    }

    /// The position of each element of a sequence, which broadcasts to `[batch, length]`. One that
    /// the tables lack is reported as a [bad index](Tensor#indices-on-the-device) is.
    pub fn positions<I: IndexElement>(self, positions: &Tensor<I>) -> Self {
        Self { positions: Positions::Each(positions.clone().into()), ..self }
    }

    /// In place of those: consecutive positions from a `start`, which broadcasts to `[batch]`.
    pub fn starting_at<I: IndexElement>(self, start: &Tensor<I>) -> Self {
        Self { positions: Positions::From(Some(start.clone().into())), ..self }
    }

    /// Pairs element `2i` with `2i + 1`, as GPT-J and GGUF's Llama weights do.
    pub fn interleaved(self) -> Self {
        Self { interleaved: true, ..self }
    }

    /// Computes the result into a new, contiguous tensor.
    pub fn run(&self) -> Result<Tensor<T>> {
        let tables = self.tables_in_rows()?;
        let (rotation, device) = (self.check(&tables)?, self.x.device());
        // SAFETY: either backend writes every element, or fails.
        unsafe {
            Tensor::written(device, self.x.shape(), |mut y| match device.gpu() {
                Some(_) => gpu::rope::run(&rotation, &y, None),
                None => cpu::rope::run::<T>(&rotation, &mut y),
            })
        }
    }

    /// Computes the result into `out`, which has its shape and may have any strides.
    pub fn run_into(&self, out: &mut impl Destination<T>) -> Result<()> {
        let tables = self.tables_in_rows()?;
        let rotation = self.check(&tables)?;
        self.x.device().ensure_same(OP, out.device())?;
        if out.shape() != self.x.shape() {
            return Err(Error::invalid(
                OP,
                format!("the result is {:?} and the destination {:?}", self.x.shape(), out.shape()),
            ));
        }
        if self.x.device().gpu().is_none() || self.x.is_empty() {
            return out.view_mut()?.copy_from(&self.run()?);
        }
        gpu::rope::run(&rotation, &out.view_mut()?.writing(), None)
    }

    pub(super) fn tables_in_rows(&self) -> Result<[Tensor<f32>; 2]> {
        let [cos, sin] = self.tables.each_ref().map(|table| match table.strides() {
            [_, 2.. | 0] => table.contiguous(),
            _ => Ok(table.clone()),
        });
        Ok([cos?, sin?])
    }

    pub(super) fn check<'a>(&'a self, tables: &'a [Tensor<f32>; 2]) -> Result<Rotation<'a>> {
        check(
            self.x.reading(),
            tables.each_ref().map(Tensor::reading),
            &self.positions,
            self.interleaved,
        )
    }

    pub(super) fn input(&self) -> &Tensor<T> {
        &self.x
    }
}

fn check<'a>(
    x: Reading<'a>,
    tables: [Reading<'a>; 2],
    positions: &'a Positions,
    interleaved: bool,
) -> Result<Rotation<'a>> {
    let (positions, counts) = match positions {
        Positions::From(start) => (start.as_ref().map(AnyTensor::reading), true),
        Positions::Each(positions) => (Some(positions.reading()), false),
    };
    let refuse =
        |cause: String| Error::invalid(OP, format!("x has shape {:?}, and {cause}", x.shape()));
    tables.iter().chain(&positions).try_for_each(|other| x.device.ensure_same(OP, other.device))?;
    let &[batch, _, length, head_size] = x.shape() else {
        return Err(refuse("must be [batch, heads, length, head size]".into()));
    };
    let count = match tables.each_ref().map(Reading::shape) {
        [cos @ &[count, pairs], sin] if cos == sin && (1..=head_size / 2).contains(&pairs) => count,
        [cos, sin] => {
            return Err(refuse(format!(
                "cos and sin {cos:?} and {sin:?}: both must be [positions, 1 to {} pairs]",
                head_size / 2
            )));
        }
    };
    if positions.is_none() && length > count {
        return Err(refuse(format!("cos and sin only {count} positions")));
    }
    let spread = |mut given: Reading<'a>| {
        let (name, sizes) =
            if counts { ("a start", &[batch][..]) } else { ("positions", &[batch, length][..]) };
        let layout = given.layout.broadcast_to(OP, sizes).map_err(|_| {
            refuse(format!("{name} {:?}, which does not broadcast to {sizes:?}", given.shape()))
        })?;
        given.layout =
            if counts { layout.unsqueeze(1)?.broadcast_to(OP, &[batch, length])? } else { layout };
        Ok::<_, Error>(given)
    };
    let positions = positions.map(spread).transpose()?;
    ensure_some_place(OP, count, x.layout.len())?;
    Ok(Rotation { x, tables, positions, counts, interleaved })
}

impl<T: Float> fmt::Debug for Rope<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Rope<{}>({:?} by {:?})", T::DTYPE, self.x.shape(), self.tables[0].shape())
    }
}
