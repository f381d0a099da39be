//! Blocks of weights on the CPU, decoded by the kernels' own layouts.

use std::sync::{LazyLock, OnceLock};

use rayon::prelude::*;
use warpsmith_device::math::fma;
use warpsmith_kernels::quantized::{Block, CodedRun, Format, Planes, RUN, Visitor};

use super::gather::index_at;
use super::line::{TASK, narrow, vectorized};
use super::thin;
use crate::problem::Flaw;
use crate::problem::quantized::Conversion;
use crate::tensor::Writing;
use crate::{Error, QuantizedTensor, Result, f16};

/// The weights that are unpacked at a time.
const PART: usize = 1024;

/// `y` is contiguous.
pub(crate) fn convert(Conversion { weights, indices }: &Conversion, y: &mut Writing) -> Result<()> {
    let float = y.dtype.float_type().ok_or_else(|| Error::invalid("dequantize", "needs floats"))?;
    let (rows, bad) = (Rows::of(weights), OnceLock::new());
    let indices = indices.as_ref().map(index_at);
    let lines = y.host_mut::<u8>().par_chunks_mut(rows.len * float.size());
    lines.with_min_len(TASK.div_ceil(rows.len)).enumerate().for_each(|(line, y)| {
        let named = indices.map(|at| at(line));
        if let Some(index) = named.filter(|&index| index as usize >= weights.shape()[0]) {
            _ = bad.set(index);
            return;
        }
        let row = named.map_or(line, |index| index as usize);
        let (buffer, values) =
            (&mut [CodedRun::default(); PART / RUN], &mut [[0.0; RUN]; PART / RUN]);
        for (part, y) in y.chunks_mut(PART * float.size()).enumerate() {
            let runs = rows.unpack(row, part * PART, buffer);
            vectorized(
                #[inline(always)]
                || {
                    for (values, run) in values.iter_mut().zip(runs) {
                        *values = run.weights();
                    }
                    narrow(values[..runs.len()].as_flattened(), float, y);
                },
            );
        }
    });
    bad.get().map_or(Ok(()), |&index| Err(Flaw::Row.error(index)))
}

/// Writes the transposed product, `[N, rows]`, of the contiguous rows in `lhs`.
pub(super) fn multiply(lhs: &[f32], weights: &QuantizedTensor, sums: &mut [f32]) {
    let rows = Rows::of(weights);
    let (count, columns) = (lhs.len() / rows.len, TASK.div_ceil(rows.len));
    sums.par_chunks_mut(columns * count).enumerate().for_each(|(task, sums)| {
        let buffer = &mut [CodedRun::default(); PART / RUN];
        for (row, sums) in (task * columns..).zip(sums.chunks_mut(count)) {
            for start in (0..rows.len).step_by(PART) {
                let runs = rows.unpack(row, start, buffer);
                for (sum, lhs) in sums.iter_mut().zip(lhs.chunks(rows.len)) {
                    *sum += vectorized(
                        #[inline(always)]
                        || dot(runs, &lhs[start..]),
                    );
                }
            }
        }
    });
}

/// A block has an even number of runs.
#[inline(always)]
fn dot(runs: &[CodedRun], x: &[f32]) -> f32 {
    let mut lanes = [0.0; 2 * RUN];
    for ([a, b], x) in runs.as_chunks().0.iter().zip(x.as_chunks::<{ 2 * RUN }>().0) {
        let weights = [a.weights(), b.weights()];
        (0..2 * RUN).for_each(|i| lanes[i] = fma(weights.as_flattened()[i], x[i], lanes[i]));
    }
    thin::total(lanes)
}

/// The rows of a tensor, with the code that unpacks its format.
struct Rows<'a> {
    planes: Slices<'a>,
    len: usize,
    unpacker: Unpacker,
}

/// Fills a buffer with the runs of whole blocks, from the weight at a position on. Codes that pass
/// through memory so are widened by one instruction, which the compiler does not find otherwise.
type Unpacker = fn(Slices, usize, &mut [CodedRun]);

impl<'a> Rows<'a> {
    fn of(weights: &'a QuantizedTensor) -> Self {
        let [codes, heads] =
            weights.planes().each_ref().map(|plane| &plane.host()[plane.offset()..]);
        let planes = Slices { codes, heads, halves: &HALVES };
        Self { planes, len: weights.row_len(), unpacker: weights.format().visit(ChooseUnpacker) }
    }

    /// As many runs of a row, from the weight at `start` on, as `buffer` has room for.
    fn unpack<'b>(&self, row: usize, start: usize, buffer: &'b mut [CodedRun]) -> &'b [CodedRun] {
        let count = buffer.len().min((self.len - start) / RUN);
        (self.unpacker)(self.planes, row * self.len + start, &mut buffer[..count]);
        &buffer[..count]
    }
}

struct ChooseUnpacker;

impl Visitor for ChooseUnpacker {
    type Output = Unpacker;

    fn visit<F: Format>(self) -> Unpacker {
        |planes, position, runs| {
            vectorized(
                #[inline(always)]
                || unpack::<F>(planes, position / F::GEOMETRY.weights, runs),
            )
        }
    }
}

#[inline(always)]
fn unpack<F: Format>(planes: Slices, first_block: usize, runs: &mut [CodedRun]) {
    let [code_bytes, head_bytes] = F::GEOMETRY.plane_bytes();
    let codes = planes.codes[first_block * code_bytes..].chunks_exact(code_bytes);
    let heads = planes.heads[first_block * head_bytes..].chunks_exact(head_bytes);
    for ((codes, head), pairs) in
        codes.zip(heads).zip(runs.as_chunks_mut().0.chunks_exact_mut(F::PAIRS as usize))
    {
        // No store can change a copy, so the runs share what they compute from it.
        let mut copy = [0; 32];
        copy[..head_bytes].copy_from_slice(head);
        let block = Slices { codes, heads: &copy, ..planes };
        // As a loop this stays rolled, and takes twice the time.
        macro_rules! unrolled {
            ($($pair:literal)*) => {$(
                if $pair < F::PAIRS {
                    pairs[$pair] = F::pair(Block::new(block), $pair);
                }
            )*};
        }
        const { assert!(F::PAIRS <= 8) };
        unrolled!(0 1 2 3 4 5 6 7);
    }
}

/// The value of every f16. `half` would test for the instruction, and call it, at each scale.
static HALVES: LazyLock<Box<[f32; 1 << 16]>> = LazyLock::new(|| {
    let values: Box<[f32]> = (0..=u16::MAX).map(|bits| f16::from_bits(bits).to_f32()).collect();
    values.try_into().expect("there are 2^16")
});

#[derive(Clone, Copy)]
struct Slices<'a> {
    codes: &'a [u8],
    heads: &'a [u8],
    halves: &'a [f32; 1 << 16],
}

impl Planes for Slices<'_> {
    #[inline(always)]
    fn vector(self, at: u32) -> [u32; 4] {
        bytemuck::pod_read_unaligned(&self.codes[at as usize..][..16])
    }

    #[inline(always)]
    fn head<N: bytemuck::Pod>(self, at: u32) -> N {
        bytemuck::pod_read_unaligned(&self.heads[at as usize..][..size_of::<N>()])
    }

    #[inline(always)]
    fn widen(self, half: f16) -> f32 {
        self.halves[usize::from(half.to_bits())]
    }
}
