//! What the copy engine loads: the weights, and windows that need no transposing.

use warpsmith_device::tma::CachePolicy;
use warpsmith_device::{Float, Param, cluster, rolled, tma, warp};
use warpsmith_tile::{RingWriter, slice_depth};

use super::{Access, BLOCK_ROWS, PANEL_POINTS, Params, SLICE_BYTES, panel_layout};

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
                let (block, group_blocks) = (
                    (row_tile - band.first_tile) * p.stacked,
                    band.rows.count.div_ceil(BLOCK_ROWS),
                );
                let blocks = p.stacked.min(group_blocks - block);
                let first = band.weights + (item.group * group_blocks + block) * band.block_chunks;
                p.for_each_step(
                    &band,
                    #[inline(always)]
                    |step, depth| {
                        let (stage, full) = stages.wait_empty();
                        let bytes = band.step_slabs * step.taps * SLICE_BYTES;
                        full.arrive_expecting(blocks * bytes);
                        let copy = |slab: u32, bytes: u32| {
                            let slice = step.weights + (depth * p.window_slabs + slab) * band.taps;
                            let (from, to) = (
                                p.weights.add(first + slice * 2 * BLOCK_ROWS),
                                stage.add(slab * bytes),
                            );
                            tma::load_bytes(to, from.cast(), bytes, full);
                            if blocks == 2 {
                                tma::load_bytes(
                                    to.add(p.weight_ring.bytes / 2),
                                    from.add(band.block_chunks).cast(),
                                    bytes,
                                    full,
                                );
                            }
                        };
                        // The slabs of a whole line follow each other.
                        let is_whole = step.taps == band.taps;
                        copy(0, if is_whole { bytes } else { bytes / 2 });
                        if !is_whole {
                            copy(1, bytes / 2);
                        }
                    },
                );
            }
        },
    );
}

/// The engine's walk over the pixels is the lattice, so a window is one copy. In a cluster, each block brings half.
#[inline(always)]
pub(super) fn load_windows<T: Float>(p: &Params<T>, mut stages: RingWriter) {
    if !warp::elect() {
        return;
    }
    let (skipped, multicast) =
        (cluster::rank() * p.window_points / 2, (p.cluster > 1).then_some(0b11));
    p.for_each_item(
        #[inline(always)]
        |item| {
            for number in rolled(0..p.depths * p.window_count.get()) {
                let (depth, window) = p.window(number);
                let (point, [down, across]) = (
                    item.first_column + window.start + skipped,
                    [u32::from(window.plane[0]), u32::from(window.plane[1])],
                );
                let (at, shifts) = if p.access == Access::Packed {
                    let plane = item.group * p.planes[1] + across * p.planes[0] + down;
                    ([0, point, 0, plane * p.depths + depth], [0; 2])
                } else {
                    let channel =
                        item.group * p.input.channels + depth * p.window_slabs * slice_depth::<T>();
                    let site = p.strips.lattice.locate(point);
                    let [y, x] = p.input.position(&site, [0, 0]);
                    let shifts = [
                        (across * p.input.plane_step[1]) as u8,
                        (down * p.input.plane_step[0]) as u8,
                    ];
                    ([channel, x, y, site.image], shifts)
                };
                let (stage, full) = stages.wait_empty();
                full.arrive_expecting(p.window_points * p.window_slabs * 32);
                let to = stage.add(skipped * p.window_slabs * 32);
                tma::load_pixels(
                    to,
                    Param::of(p, &p.map),
                    bytemuck::cast(at),
                    shifts,
                    full,
                    multicast,
                );
            }
        },
    );
    stages.close();
}

/// In a cluster, each block brings half the channels of every panel.
#[inline(always)]
pub(super) fn load_panels<T: Float>(p: &Params<T>, mut stages: RingWriter) {
    if !warp::elect() {
        return;
    }
    let (layout, lattice) = (panel_layout::<T>(), &p.strips.lattice);
    let (channels, multicast) = (layout.shape()[0], (p.cluster > 1).then_some(0b11));
    let skipped = cluster::rank() * channels / 2;
    p.for_each_item(
        #[inline(always)]
        |item| {
            for depth in rolled(0..p.depths) {
                let (stage, full) = stages.wait_empty();
                full.arrive_expecting(p.window_points / PANEL_POINTS * layout.bytes());
                for left in
                    rolled(0..p.window_points / PANEL_POINTS).map(|panel| panel * PANEL_POINTS)
                {
                    let site = lattice.locate(item.first_column + left);
                    let channel = item.group * p.input.channels + depth * channels + skipped;
                    let at =
                        [site.at[0] * lattice.width.get() + site.at[1], 0, channel, site.image];
                    let (panel, at): (_, [i32; 4]) =
                        (layout.at(stage).moved([skipped, left]), bytemuck::cast(at));
                    panel.start_load_with(
                        Param::of(p, &p.map),
                        at,
                        full,
                        multicast,
                        CachePolicy::Normal,
                    );
                }
            }
        },
    );
    stages.close();
}
