//! Rotary position embedding.

use warpsmith_device::math::fma;
use warpsmith_device::{Float, Global, bf16, f16, kernel, thread};

use super::THREADS;
use crate::index::{Indices, Strided, WideDivisor};

/// The parameters of [`rope`].
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct RopeParams {
    /// The input and the output.
    pub tensors: [Global<u8>; 2],
    /// The step along a row of each.
    pub steps: [u64; 2],
    /// For each row, its offset in both; and that of its position, or with none the position itself.
    pub rows: Strided<3>,
    /// The positions, which may be absent.
    pub positions: Indices,
    /// The cosines and the sines, in contiguous rows.
    pub tables: [Global<f32>; 2],
    /// The distance between the rows of each.
    pub pitches: [u64; 2],
    /// The elements of a row.
    pub columns: u64,
    /// The pairs that are rotated.
    pub pairs: u64,
    /// Whether a pair is neighbours, and not one element of each half of the rotated columns.
    pub interleaved: bool,
    /// The threads of a row.
    pub across: WideDivisor,
    /// All the threads.
    pub threads: u64,
}

/// The point (`a`, `b`), turned by an angle.
#[inline(always)]
pub fn rotated([a, b]: [f32; 2], cos: f32, sin: f32) -> [f32; 2] {
    [fma(a, cos, -(b * sin)), fma(a, sin, b * cos)]
}

/// A thread moves two packs of `PACK` neighbours, which hold as many pairs or none. A position out
/// of range rotates its pairs to zero.
#[kernel(threads = THREADS, tiers = [Sm75, Sm80], for (T, PACK) in [(f32, 4), (f16, 8), (bf16, 8), (f32, 1), (f16, 1), (bf16, 1)])]
pub fn rope<T: Float, const PACK: usize>(p: &RopeParams) {
    if thread::index_1d() >= p.threads {
        return;
    }
    let (row, number) = p.across.div_rem(thread::index_1d());
    let ([from, to, entry], first_pair) = (p.rows.offsets(row), number * PACK as u64);
    let is_rotated = first_pair < p.pairs;
    let columns = match is_rotated && !p.interleaved {
        true => [first_pair, p.pairs + first_pair],
        false => [2 * first_pair, 2 * first_pair + PACK as u64],
    };
    let pack = |side: usize, start: u64, column: u64| {
        p.tensors[side].cast::<T>().add(start + column * p.steps[side])
    };

    let mut packs = [[T::zeroed(); PACK]; 2];
    for i in 0..2 {
        if columns[i] < p.columns {
            packs[i] = pack(0, from, columns[i]).load_array();
        }
    }
    if is_rotated {
        let position =
            if p.positions.first.is_null() { Some(entry) } else { p.positions.get(entry) };
        let mut angles = [[0.0; PACK]; 2];
        if let Some(position) = position {
            for i in 0..2 {
                angles[i] =
                    p.tables[i].add(position * p.pitches[i] + first_pair).cast().load_often();
            }
        }
        let mut values = [T::widen(packs[0]), T::widen(packs[1])];
        match p.interleaved {
            true => rotate(values.as_flattened_mut(), &angles, |pair| [2 * pair, 2 * pair + 1]),
            false => rotate(values.as_flattened_mut(), &angles, |pair| [pair, PACK + pair]),
        }
        packs = [T::narrow(values[0]), T::narrow(values[1])];
    }
    for i in 0..2 {
        if columns[i] < p.columns {
            pack(1, to, columns[i]).store_array(packs[i]);
        }
    }
}

#[inline(always)]
fn rotate<const PACK: usize>(
    values: &mut [f32],
    [cos, sin]: &[[f32; PACK]; 2],
    places: impl Fn(usize) -> [usize; 2],
) {
    for pair in 0..PACK {
        let [a, b] = places(pair);
        [values[a], values[b]] = rotated([values[a], values[b]], cos[pair], sin[pair]);
    }
}
