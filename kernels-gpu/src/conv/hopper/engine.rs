//! What the copy engine loads: the weights, and windows whose channels are neighbours.

use warpsmith_device::{Float, Param, rolled, tma, warp};
use warpsmith_tile::{RingWriter, slice_depth};

use super::{BLOCK_ROWS, Params, SLICE_BYTES};

/// A stage has a half for each of two blocks, or is all one block's.
#[inline(always)]
pub(super) fn load_weights<T: Float>(p: &Params<T>, mut stages: RingWriter) {
    if !warp::elect() {
        return;
    }
    p.for_each_item(
        #[inline(always)]
        |item| {
            for row_tile in rolled(item.row_tiles) {
                let band = p.band(p.band_of(row_tile));
                let block = (row_tile - band.first_tile) * p.stacked;
                let group_blocks = band.rows.count.div_ceil(BLOCK_ROWS);
                let blocks = p.stacked.min(group_blocks - block);
                let first = band.weights + (item.group * group_blocks + block) * band.block_chunks;
                p.for_each_step(
                    &band,
                    #[inline(always)]
                    |step| {
                        let (taps, [window, slab]) = (step.run.taps, step.first_slabs);
                        // The slabs of a whole line follow each other.
                        let (copies, slices) = if taps == band.taps {
                            (1, step.slabs * taps)
                        } else {
                            (step.slabs, taps)
                        };
                        let (stage, full) = stages.wait_empty();
                        full.arrive_expecting(blocks * step.slabs * taps * SLICE_BYTES);
                        for copy in rolled(0..copies) {
                            let slice = step.run.weights + (window + slab + copy) * band.taps;
                            for block in rolled(0..blocks) {
                                let from = p.weights.add(
                                    first + block * band.block_chunks + slice * 2 * BLOCK_ROWS,
                                );
                                let to = stage
                                    .add(block * p.weight_ring[1] / 2 + copy * taps * SLICE_BYTES);
                                tma::load_bytes(to, from.cast(), slices * SLICE_BYTES, full);
                            }
                        }
                    },
                );
            }
        },
    );
}

/// The engine's walk over the pixels is the lattice, so a window is one copy.
#[inline(always)]
pub(super) fn load_windows<T: Float>(p: &Params<T>, mut stages: RingWriter) {
    if !warp::elect() {
        return;
    }
    p.for_each_item(
        #[inline(always)]
        |item| {
            p.for_each_depth(
                #[inline(always)]
                |slab, _| {
                    let channel = item.group * p.input.channels + slab * slice_depth::<T>();
                    for index in rolled(0..p.window_count) {
                        let window = Param::of(p, &p.windows).at(index).load();
                        let site = p.strips.lattice.locate(item.first_column + window.start);
                        let [y, x] = p.input.position(&site, [0, 0]);
                        let shift =
                            |axis: usize| (window.plane[axis] * p.input.plane_step[axis]) as u8;
                        let (stage, full) = stages.wait_empty();
                        full.arrive_expecting(window.points * p.window_slabs * 32);
                        let at = bytemuck::cast([channel, x, y, site.image]);
                        tma::load_pixels(
                            stage,
                            Param::of(p, &p.map),
                            at,
                            [shift(1), shift(0)],
                            full,
                        );
                    }
                },
            );
        },
    );
}
