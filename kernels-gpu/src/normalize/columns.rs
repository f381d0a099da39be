//! Softmax down the columns of contiguous matrices of up to 256 rows, which stay in registers.

use warpsmith_device::{Float, Global, Shared, bf16, f16, grid, kernel, thread, warp};

use super::running::Running;
use super::{HELD_THREADS, Options};
use crate::index::Divisor;
use crate::math::widen_afresh;

const WARPS: usize = (HELD_THREADS / warp::SIZE) as usize;
/// A thread takes its rows in batches of this many, and skips the batches past the last row.
const BATCH: usize = 4;
const BATCHES: usize = 8;

/// The most rows that [`softmax_columns`] takes.
pub const COLUMN_LEN: usize = WARPS * BATCH * BATCHES;

/// The parameters of [`softmax_columns`]. A *word* is one f32, or two neighbouring halves.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct ColumnsParams {
    /// The input.
    pub x: Global<u32>,
    /// The output.
    pub y: Global<u32>,
    /// The rows of a matrix.
    pub len: u32,
    /// The words of a row.
    pub words: u32,
    /// The blocks that share a matrix.
    pub strips: Divisor,
    /// The options.
    pub options: Options,
}

/// A block takes a word of each row for each lane, and its warps take the rows in turn.
#[kernel(
    threads = HELD_THREADS,
    min_blocks = 4,
    shared = HELD_THREADS * (WIDTH * size_of::<Running>()) as u32,
    for (T, WIDTH) in [(f32, 1), (f16, 2), (bf16, 2)],
)]
pub fn softmax_columns<T: Float, const WIDTH: usize>(p: &ColumnsParams) {
    grid::release_next();
    let (matrix, strip) = p.strips.div_rem(thread::block_idx_x());
    let (warp, word) = (warp::uniform_index(), strip * warp::SIZE + warp::lane());
    let first = (u64::from(matrix) * u64::from(p.len) + u64::from(warp)) * u64::from(p.words);
    let rows = if word < p.words { (p.len + WARPS as u32 - 1 - warp) / WARPS as u32 } else { 0 };
    let step = (WARPS * size_of::<u32>()) as u64 * u64::from(p.words);
    let has_batch = |batch: usize| ((batch * BATCH * WARPS) as u32) < p.len;
    let columns_of = |words: &[u32; BATCH]| {
        let mut columns = [[0.0; BATCH]; WIDTH];
        for i in 0..BATCH {
            let values = widen_afresh::<T, WIDTH>(bytemuck::cast(words[i]));
            (0..WIDTH).for_each(|column| columns[column][i] = values[column]);
        }
        columns
    };
    grid::wait_for_previous();

    let absent: u32 = bytemuck::cast([T::from_f32(f32::NEG_INFINITY); WIDTH]);
    let (mut held, mut from) = ([[absent; BATCH]; BATCHES], p.x.add(first).add(word));
    for batch in 0..BATCHES {
        for i in 0..BATCH {
            if ((batch * BATCH + i) as u32) < rows {
                held[batch][i] = from.load();
            }
            from = from.stepped(step);
        }
    }
    let mut own = [Running::NONE; WIDTH];
    for batch in 0..BATCHES {
        if has_batch(batch) {
            let columns = columns_of(&held[batch]);
            for column in 0..WIDTH {
                own[column].absorb(&columns[column]);
            }
        }
    }

    let slots = Shared::<[Running; WIDTH]>::base().add(warp::lane());
    slots.add(warp * warp::SIZE).store(own);
    thread::sync_threads();
    let scalers: [_; WIDTH] = core::array::from_fn(|column| {
        let of = |warp: usize| {
            slots.add(warp as u32 * warp::SIZE).cast::<Running>().add(column as u32).load()
        };
        Running::total::<WARPS>(&core::array::from_fn(of)).scaler(&p.options)
    });

    let mut to = p.y.add(first).add(word);
    for batch in 0..BATCHES {
        if has_batch(batch) {
            let mut columns = columns_of(&held[batch]);
            for column in 0..WIDTH {
                scalers[column].apply(&mut columns[column]);
            }
            for i in 0..BATCH {
                if ((batch * BATCH + i) as u32) < rows {
                    to.cast().store(T::narrow::<WIDTH>(core::array::from_fn(|column| {
                        columns[column][i]
                    })));
                }
                to = to.stepped(step);
            }
        }
    }
}
