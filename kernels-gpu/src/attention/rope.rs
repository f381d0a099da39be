//! Rotary position embedding.

use warpsmith_device::math::fma;
use warpsmith_device::{Float, Global, bf16, f16, grid, kernel, opaque, thread};

use super::THREADS;
use crate::index::{Indices, WideDivisor};

/// A tensor of `[batch, heads, length, head size]`.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct RopeTensor {
    /// Its first element.
    pub first: Global<u8>,
    /// Its strides.
    pub strides: [u64; 4],
}

impl RopeTensor {
    #[inline(always)]
    fn rows<T, const PACK: usize>(&self, batch: u64, head: u64) -> Rows<T> {
        let [a, b, pitch, step] = self.strides;
        let first = self.first.stepped((batch * a + head * b) * size_of::<T>() as u64).cast();
        Rows { first, pitch, step: if PACK == 1 { step } else { 1 } }
    }
}

/// Those of one head.
struct Rows<T> {
    first: Global<T>,
    pitch: u64,
    step: u64,
}

impl<T> Rows<T> {
    #[inline(always)]
    fn at(&self, row: u64, column: u64) -> Global<T> {
        self.first.add(row * self.pitch).add(column * self.step)
    }
}

/// The parameters of [`rope`].
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct RopeParams {
    /// The input.
    pub x: RopeTensor,
    /// Its heads, and its length.
    pub sizes: [WideDivisor; 2],
    /// Where its first heads go. The next go to a cache's keys, and the last to its values, each row to that of its position.
    pub outputs: [RopeTensor; 3],
    /// The heads before the keys, and before the values, which are not rotated.
    pub heads_before: [u64; 2],
    /// The positions, which may be absent.
    pub positions: Indices,
    /// Their strides along the batch and the length.
    pub position_strides: [u64; 2],
    /// Whether a row's place along the length is added to its position.
    pub counts: bool,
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
    /// Whether to read the positions and the tables first, as no kernel that may still be running writes them.
    pub angles_come_first: bool,
}

/// The point (`a`, `b`), turned by an angle.
#[inline(always)]
pub fn rotated([a, b]: [f32; 2], cos: f32, sin: f32) -> [f32; 2] {
    [fma(a, cos, -(b * sin)), fma(a, sin, b * cos)]
}

/// A thread moves two packs of `PACK` neighbours, which hold as many pairs or none. A position out
/// of range rotates its pairs to zero, and leaves a cache as it is.
#[kernel(threads = THREADS, tiers = [Sm75, Sm80, Sm90a], for (T, PACK) in [(f32, 4), (f16, 8), (bf16, 8), (f32, 1), (f16, 1), (bf16, 1)])]
pub fn rope<T: Float, const PACK: usize>(p: &RopeParams) {
    grid::release_next();
    if thread::index_1d() >= p.threads {
        return;
    }
    let (row, number) = p.across.div_rem(thread::index_1d());
    let (rest, token) = p.sizes[1].div_rem(row);
    let ((batch, head), first_pair) = (p.sizes[0].div_rem(rest), number * PACK as u64);
    let (is_cached, is_value) = (head >= p.heads_before[0], head >= p.heads_before[1]);
    let is_rotated = first_pair < p.pairs && !is_value;
    let columns = match first_pair < p.pairs && !p.interleaved {
        true => [first_pair, p.pairs + first_pair],
        false => [2 * first_pair, 2 * first_pair + PACK as u64],
    };
    let own_rows = |y: &RopeTensor, head| y.rows::<T, PACK>(batch, head);
    let y = match (is_cached, is_value) {
        (false, _) => own_rows(&p.outputs[0], head),
        (true, false) => own_rows(&p.outputs[1], head - p.heads_before[0]),
        (true, true) => own_rows(&p.outputs[2], head - p.heads_before[1]),
    };
    let x = own_rows(&p.x, head);
    let sources = [x.at(token, columns[0]).pinned(), x.at(token, columns[1]).pinned()];

    let mut packs = [[T::zeroed(); PACK]; 2];
    let mut load_packs = || {
        grid::wait_for_previous();
        for i in 0..2 {
            if columns[i] < p.columns {
                packs[i] = sources[i].load_array();
            }
        }
    };
    if !p.angles_come_first {
        load_packs();
    }
    let entry = batch * p.position_strides[0] + token * p.position_strides[1];
    let given = if p.positions.first.is_null() { 0 } else { p.positions.unchecked(entry) };
    let position = p.positions.check(given.saturating_add(if p.counts { token as i64 } else { 0 }));
    // Before any use of the packs, so that all the loads are in flight together.
    let mut angles = [[0.0; PACK]; 2];
    if let (Some(position), true) = (position, is_rotated) {
        for i in 0..2 {
            angles[i] = p.tables[i].add(position * p.pitches[i] + first_pair).cast().load_often();
        }
    }
    if p.angles_come_first {
        load_packs();
    }
    if opaque(is_rotated as u32) != 0 {
        let mut values = [T::widen(packs[0]), T::widen(packs[1])];
        match p.interleaved {
            true => rotate(values.as_flattened_mut(), &angles, |pair| [2 * pair, 2 * pair + 1]),
            false => rotate(values.as_flattened_mut(), &angles, |pair| [pair, PACK + pair]),
        }
        packs = [T::narrow(values[0]), T::narrow(values[1])];
    }
    let Some(place) = (if is_cached { position } else { Some(token) }) else { return };
    for i in 0..2 {
        if columns[i] < p.columns {
            y.at(place, columns[i]).store_array(packs[i]);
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
