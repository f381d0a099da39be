//! Attention by warps, with every option, on every tier.
//!
//! Each warp takes `ROWS` rows, whose queries wait in shared memory, and `CHUNKS` chunks of the
//! output's columns. `EXACT` kernels multiply on the FMA units.

use warpsmith_device::{Float, Shared, bf16, f16, grid, kernel, rolled, thread, warp};
use warpsmith_tile::{RegisterTile, RowAddresses, SharedLayout, SharedTile};

use super::Params;
use super::results::Results;
use super::softmax::Softmax;
use super::stream::{CHUNK_BYTES, STEP_KEYS, Stream, stream_bytes};
use super::work::Work;

/// The threads of a block. All of them load, even where few have rows.
pub const THREADS: u32 = 4 * warp::SIZE;

const KEYS: usize = STEP_KEYS as usize;

/// From Ampere on.
#[kernel(threads = THREADS, min_blocks = if ROWS == 16 && WIDTH == 64 && CHUNKS <= 2 { 3 } else { 2 }, tiers = [Sm80, Sm90a], for (T, EXACT, ROWS, WIDTH, CHUNKS) in [
    (f16, false, 16, 64, 2), (f16, false, 16, 64, 4),
    (bf16, false, 16, 64, 2), (bf16, false, 16, 64, 4),
    (f32, false, 16, 32, 4), (f32, true, 16, 32, 4), (f32, true, 32, 32, 2),
])]
pub fn warps<
    T: Float,
    const EXACT: bool,
    const ROWS: usize,
    const WIDTH: usize,
    const CHUNKS: usize,
>(
    p: &Params,
) {
    attend::<T, EXACT, ROWS, WIDTH, CHUNKS>(p);
}

/// On Turing, whose tensor cores take only f16.
#[kernel(threads = THREADS, min_blocks = 2, tiers = [Sm75], for (T, EXACT, ROWS, WIDTH, CHUNKS) in [
    (f16, false, 16, 64, 2), (bf16, true, 16, 64, 2), (f32, true, 16, 32, 4),
])]
pub fn turing<
    T: Float,
    const EXACT: bool,
    const ROWS: usize,
    const WIDTH: usize,
    const CHUNKS: usize,
>(
    p: &Params,
) {
    attend::<T, EXACT, ROWS, WIDTH, CHUNKS>(p);
}

/// The shared memory of each row: its query, and if `needs_scratch` a step's f32.
#[inline(always)]
pub const fn row_bytes(key_chunks: u32, needs_scratch: bool) -> u32 {
    key_chunks * CHUNK_BYTES + if needs_scratch { 4 * STEP_KEYS } else { 0 }
}

#[inline(always)]
fn attend<
    T: Float,
    const EXACT: bool,
    const ROWS: usize,
    const WIDTH: usize,
    const CHUNKS: usize,
>(
    p: &Params,
) {
    grid::wait_for_previous();
    let (work, warp) = (Work::new(p, thread::block_idx_x(), STEP_KEYS, 1), warp::uniform_index());
    let (walk, top, first_column) =
        (work.walk, warp * ROWS as u32, work.column_part * (CHUNKS * WIDTH) as u32);
    let key_chunks = p.k.form.len.div_ceil(WIDTH as u32);
    let value_chunks = (p.v.form.len - first_column).div_ceil(WIDTH as u32).min(CHUNKS as u32);
    let has_rows = top < p.tile_rows.min(p.rows() - walk.first_row);

    // Only halves on the tensor cores can be multiplied straight from a tile of scores.
    let stages_weights = EXACT || size_of::<T>() == 4;
    let own_bytes = ROWS as u32 * row_bytes(key_chunks, stages_weights || !p.mask.first.is_null());
    let own = Shared::base().add(stream_bytes(thread::tier()) + warp * own_bytes);
    let own_chunk = |chunk: u32| own.add(chunk * ROWS as u32 * CHUNK_BYTES);
    let queries =
        |chunk: u32| SharedLayout::<T>::new(ROWS as u32, WIDTH as u32).at(own_chunk(chunk));
    let scratch = SharedLayout::<f32>::new(ROWS as u32, STEP_KEYS).at(own_chunk(key_chunks));

    let mut stream = Stream::<T, false>::open(
        &work,
        [key_chunks, value_chunks],
        first_column,
        #[inline(always)]
        |list| {
            for chunk in rolled(0..if has_rows { key_chunks } else { 0 }) {
                queries(chunk).start_gather(warp::SIZE, &p.q.form, chunk * WIDTH as u32, |row| {
                    list.row(top + row)
                });
            }
        },
    );
    let mut softmax = Softmax::<T, ROWS>::new(p.scoring.gain());
    let mut sums = [const { RegisterTile::<ROWS, WIDTH>::ZERO }; CHUNKS];

    for step in rolled(0..walk.steps) {
        stream.begin(step);
        let mut scores = RegisterTile::<ROWS, KEYS>::ZERO;
        for chunk in rolled(0..key_chunks) {
            stream.with_next(
                #[inline(always)]
                |keys| {
                    if has_rows {
                        add_product::<T, EXACT, ROWS, KEYS>(
                            &mut scores,
                            &queries(chunk),
                            &keys.transposed(),
                        );
                    }
                    warp::sync();
                },
            );
        }
        if has_rows {
            let corner = (top, walk.first_key(step, STEP_KEYS));
            p.scoring.apply(&mut scores);
            if !p.mask.first.is_null() {
                p.mask.apply::<T, ROWS, KEYS>(&mut scores, &work, corner, &scratch);
            }
            walk.hide_unseen(p, &mut scores, corner);
            if let Some(shrink) = softmax.absorb(&mut scores) {
                for chunk in 0..CHUNKS {
                    sums[chunk].map_rows(&shrink, |sum, shrink| sum * shrink);
                }
            }
            if stages_weights {
                scores.store_shared(&scratch);
            }
        }
        let weights = (!stages_weights).then(
            #[inline(always)]
            || scores.narrow::<T>(),
        );
        for_each_chunk(
            &mut sums,
            value_chunks,
            #[inline(always)]
            |_, sums| {
                stream.with_next(
                    #[inline(always)]
                    |values| {
                        match &weights {
                            _ if !has_rows => {}
                            Some(weights) => sums.add_product(weights, &values),
                            None if EXACT => sums.add_exact_product(&scratch, &values),
                            None => sums.add_product(
                                &SharedLayout::new(ROWS as u32, STEP_KEYS)
                                    .at(own_chunk(key_chunks)),
                                &values,
                            ),
                        }
                        warp::sync();
                    },
                );
            },
        );
    }
    grid::release_next();
    stream.close();
    if !has_rows {
        return;
    }
    let totals = softmax.totals();
    let results =
        Results::new(RowAddresses::from_fn(|row| work.destination::<T>(top + row)), &totals);
    if first_column == 0 {
        results.write_totals(p, &totals);
    }
    for_each_chunk(
        &mut sums,
        value_chunks,
        #[inline(always)]
        |chunk, sums| {
            results.write::<T, WIDTH, false>(p, sums, first_column + chunk * WIDTH as u32);
        },
    );
}

/// Visits the first `count` of up to four tiles. A loop would be too long for the compiler to unroll.
#[inline(always)]
pub(super) fn for_each_chunk<Tile, const N: usize>(
    tiles: &mut [Tile; N],
    count: u32,
    mut visit: impl FnMut(u32, &mut Tile),
) {
    const { assert!(N <= 4) };
    macro_rules! each {
        ($($chunk:literal)*) => {$(
            if let Some(tile) = tiles.get_mut($chunk).filter(|_| $chunk < count) {
                visit($chunk, tile);
            }
        )*};
    }
    each!(0 1 2 3);
}

#[inline(always)]
fn add_product<T: Float, const EXACT: bool, const ROWS: usize, const COLUMNS: usize>(
    sums: &mut RegisterTile<ROWS, COLUMNS>,
    lhs: &SharedTile<T>,
    rhs: &SharedTile<T>,
) {
    if EXACT { sums.add_exact_product(lhs, rhs) } else { sums.add_product(lhs, rhs) }
}
