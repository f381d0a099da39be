//! Attention by warps for aligned halves with plain scores, where there is no `wgmma`.
//!
//! It is [`warps`](super::warps()) with nothing left to decide inside a step. That leaves registers for
//! taller tiles, and lets the fetches hide among the products.

use warpsmith_device::{Float, Shared, bf16, f16, kernel, opaque, rolled, thread, warp};
use warpsmith_tile::{RegisterTile, RowAddresses, RowForm, SharedLayout};

use super::results::Results;
use super::softmax::Softmax;
use super::stream::{CHUNK_BYTES, STEP_KEYS, Stream, stream_bytes};
use super::work::Work;
use super::{Params, THREADS, for_each_chunk};

const KEYS: usize = STEP_KEYS as usize;

/// Each warp takes `ROWS` rows, of head sizes up to `CHUNKS` chunks of `WIDTH`.
#[kernel(threads = THREADS, min_blocks = 2, tiers = [Sm80], for T in [f16, bf16], for (ROWS, WIDTH, CHUNKS) in [(32, 64, 1), (32, 64, 2), (16, 64, 4)])]
pub fn plain_attention<T: Float, const ROWS: usize, const WIDTH: usize, const CHUNKS: usize>(
    p: &Params,
) {
    const { assert!(WIDTH * size_of::<T>() == CHUNK_BYTES as usize) };
    let work = Work::new(p, thread::block_idx_x(), STEP_KEYS, 1);
    let (walk, top) = (work.walk, warp::uniform_index() * ROWS as u32);
    let layout =
        SharedLayout::<T>::new(THREADS / warp::SIZE * ROWS as u32, (CHUNKS * WIDTH) as u32);
    let queries = layout.at(Shared::base().add(stream_bytes(thread::tier())));
    let mut stream = Stream::<T, true>::open(
        &work,
        [CHUNKS as u32; 2],
        0,
        #[inline(always)]
        |list| {
            queries.start_gather(THREADS, &RowForm { in_vectors: true, ..p.q.form }, 0, |row| {
                list.row(row)
            });
        },
    );
    let mut softmax = Softmax::<T, ROWS>::new(p.scoring.gain());
    let mut sums = [const { RegisterTile::<ROWS, WIDTH>::ZERO }; CHUNKS];

    for step in rolled(0..walk.steps) {
        stream.begin(step);
        let mut scores = RegisterTile::<ROWS, KEYS>::ZERO;
        for_each_chunk(
            &mut [(); CHUNKS],
            CHUNKS as u32,
            #[inline(always)]
            |chunk, _| {
                let own = queries
                    .rows(opaque(top), ROWS as u32)
                    .columns(chunk * WIDTH as u32, WIDTH as u32);
                stream.with_next(
                    #[inline(always)]
                    |keys| scores.add_product(&own, &keys.transposed()),
                );
            },
        );
        walk.hide_unseen(p, &mut scores, (top, walk.first_key(step, STEP_KEYS)));
        if let Some(shrink) = softmax.absorb(&mut scores) {
            for chunk in 0..CHUNKS {
                sums[chunk].map_rows(&shrink, |sum, shrink| sum * shrink);
            }
        }
        let weights = scores.narrow::<T>();
        for_each_chunk(
            &mut sums,
            CHUNKS as u32,
            #[inline(always)]
            |_, sums| {
                stream.with_next(
                    #[inline(always)]
                    |values| sums.add_product(&weights, &values),
                );
            },
        );
    }
    stream.close();

    // Worked out again, for no register is left to keep it.
    let work = Work::new(p, opaque(thread::block_idx_x()), STEP_KEYS, 1);
    let totals = softmax.totals();
    let results =
        Results::new(RowAddresses::from_fn(|row| work.destination::<T>(top + row)), &totals);
    results.write_totals(p, &totals);
    for_each_chunk(
        &mut sums,
        CHUNKS as u32,
        #[inline(always)]
        |chunk, sums| {
            results.write::<T, WIDTH, true>(p, sums, chunk * WIDTH as u32);
        },
    );
}
