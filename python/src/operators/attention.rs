//! `scaled_dot_product_attention`, which has any number of batch axes and another causal rule.

use pyo3::prelude::*;
use warpsmith::{Attention, Bool, DType, Element, Float, Precision, Tensor};

use crate::call::{Call, Object, Product};
use crate::failure::{Failure, Outcome};
use crate::operand::{Answer, Input, Output, answer};
use crate::types::with_float;

#[pyfunction]
pub fn attention<'py>(
    py: Python<'py>,
    query: &Object<'py>,
    key: &Object<'py>,
    value: &Object<'py>,
    mask: Option<&Object<'py>>,
    is_causal: bool,
    scale: Option<f32>,
    is_grouped: bool,
    out: Option<&Object<'py>>,
) -> Outcome<Object<'py>> {
    let named = [("query", query), ("key", key), ("value", value)];
    let (call, inputs, [mask]) = Call::begin(py, named, [("attn_mask", mask)], out)?;
    let sizes = Sizes::of(&inputs, is_grouped)?;
    let precision = call.precision(Product::Matmul, [&inputs[0], &inputs[1]])?;
    let problem = Problem { inputs, mask, sizes, is_causal, scale, precision };
    call.run(|out| with_float!("attention", problem.inputs[0].dtype(), T => problem.run::<T>(out)))
}

struct Sizes {
    /// The axes before the heads.
    batch: Vec<usize>,
    heads: usize,
    key_heads: usize,
    queries: usize,
    keys: usize,
    /// The result's shape.
    result: Vec<usize>,
}

/// The size of the axis `back` from the end, or 1 if there is none.
fn size(input: &Input, back: usize) -> usize {
    input.shape().iter().nth_back(back).copied().unwrap_or(1)
}

impl Sizes {
    /// Sizes that do not broadcast are refused later, when the tensors are spread to them.
    fn of(inputs: &[Input; 3], is_grouped: bool) -> Outcome<Self> {
        let [q, k, v] = inputs;
        let refuse = |cause: &str| {
            let shapes = inputs.each_ref().map(Input::shape);
            Err(Failure::of_value(format!("query, key and value have shapes {shapes:?}: {cause}")))
        };
        if inputs.iter().any(|input| input.shape().len() < 2) {
            return refuse("each needs at least two axes");
        }
        if size(k, 1) != size(v, 1) {
            return refuse("key and value differ in length");
        }
        let common = |inputs: &[Input], back| {
            inputs.iter().map(|input| size(input, back)).find(|&size| size != 1).unwrap_or(1)
        };
        let (heads, key_heads) = (common(inputs, 2), common(&inputs[1..], 2));
        if !is_grouped && key_heads != 1 && key_heads != heads {
            return refuse("the numbers of heads differ, which needs enable_gqa=True");
        }
        let rank = inputs.iter().map(|input| input.shape().len()).max().unwrap_or(0);
        let batch: Vec<_> = (3..rank).rev().map(|back| common(inputs, back)).collect();
        let (queries, keys) = (size(q, 1), size(k, 1));
        let result = [&batch, &[heads, queries, size(v, 0)][3 - rank.min(3)..]].concat();
        Ok(Self { batch, heads, key_heads, queries, keys, result })
    }

    /// `tensor` broadcast to the batch and then `last`, with the batch as one axis.
    fn spread<T: Element>(&self, input: &Input, last: [usize; 3]) -> Outcome<Tensor<T>> {
        let shape = [&self.batch, &last[..]].concat();
        let spread = input.exactly::<T>()?.broadcast_to(&shape).map_err(|_| {
            let (name, theirs) = (input.name, input.shape());
            Failure::of_value(format!("{name} has shape {theirs:?}, which does not fit {shape:?}"))
        })?;
        Ok(spread.reshape([self.batch.iter().product(), last[0], last[1], last[2]])?)
    }
}

struct Problem {
    inputs: [Input; 3],
    mask: Option<Input>,
    sizes: Sizes,
    is_causal: bool,
    scale: Option<f32>,
    precision: Precision,
}

impl Problem {
    fn run<T: Float>(&self, out: &mut Output) -> Answer {
        let Sizes { queries, keys, ref result, .. } = self.sizes;
        // PyTorch's query `i` sees the keys up to `i`, and ours agree where there are as many of each.
        let square = queries.min(keys);
        if self.is_causal && queries > keys {
            let seeing_some = self.part::<T>(0, square, square, true)?.run()?;
            let seeing_all = self.part::<T>(square, queries - square, keys, false)?.run()?;
            return answer(Tensor::cat(&[seeing_some, seeing_all], 2)?.reshape(result));
        }
        let seen = if self.is_causal { square } else { keys };
        let attention = self.part::<T>(0, queries, seen, self.is_causal)?;
        match result.len() {
            4 => out.fill(|| attention.run(), |out| attention.run_into(out)),
            _ => answer(attention.run()?.reshape(result)),
        }
    }

    /// The attention of `queries` from `first` on, to the first `keys`.
    fn part<T: Float>(
        &self,
        first: usize,
        queries: usize,
        keys: usize,
        is_causal: bool,
    ) -> Outcome<Attention<T>> {
        let ([q, k, v], all) = (&self.inputs, &self.sizes);
        let q = all.spread(q, [all.heads, all.queries, size(q, 0)])?.narrow(2, first, queries)?;
        let [k, v] = [k, v].map(|input| -> Outcome<Tensor<T>> {
            Ok(all.spread(input, [all.key_heads, all.keys, size(input, 0)])?.narrow(2, 0, keys)?)
        });
        let mut attention = Attention::new(&q, &k?, &v?).precision(self.precision);
        if is_causal {
            attention = attention.causal();
        }
        if let Some(scale) = self.scale {
            attention = attention.scale(scale);
        }
        let Some(mask) = &self.mask else { return Ok(attention) };
        macro_rules! masked {
            ($M:ty) => {{
                let mask = all.spread::<$M>(mask, [all.heads, all.queries, all.keys])?;
                attention.mask(&mask.narrow(2, first, queries)?.narrow(3, 0, keys)?)
            }};
        }
        Ok(match mask.dtype() {
            DType::Bool => masked!(Bool),
            DType::F32 => masked!(f32),
            _ => masked!(T),
        })
    }
}
