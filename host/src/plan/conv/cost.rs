//! The estimated time of a tiling, in clocks of an H100.

use super::INDEX_LIMIT;
use super::bands::Band;
use super::geometry::Geometry;
use super::packing::Units;
use super::tiling::{Loop, Steps, Tiling};

/// What a further launch costs.
const LAUNCH: f64 = 3000.0;
/// How fast a multiprocessor packs the input, at its share of the memory's bandwidth.
const PACKED_BYTES_PER_CLOCK: f64 = 7.0;

/// A slab of one row or point: copied from L2, gathered, and gathered in pairs.
const COPY: f64 = 0.85;
const GATHER: f64 = 2.5;
const PAIRED_GATHER: f64 = 1.3;

/// One result: from Hopper's kernel, from the tiled one, in a quad, and alone in its sector.
const HOPPER_STORE: f64 = 0.15;
const STORE: f64 = 0.2;
const QUAD_STORE: f64 = 0.1;
const SCATTERED_STORE: f64 = 4.0;

/// `None` if there would be too many tiles. The weights may already be `packed`.
pub(super) fn clocks(geometry: &Geometry, tiling: &Tiling, packed: bool) -> Option<f64> {
    let (packing, multiprocessors) = (&geometry.packing, f64::from(geometry.gpu.multiprocessors));
    let (mut tiles, mut total, mut longest, mut latency) = (0.0, 0.0, 0.0f64, 0.0f64);
    for band in geometry.with_taps() {
        let (count, steps) =
            (geometry.tiles(tiling, band), tiling.steps(packing, band, &geometry.gpu));
        let clocks = tile_clocks(geometry, tiling, band, &steps);
        (tiles, total, longest) = (tiles + count, total + count * clocks, longest.max(clocks));
        latency = latency.max(exposed(packing.units, tiling, clocks, &steps));
    }
    let most_tiles = packing.bands.list.iter().map(|band| geometry.tiles(&Tiling::BIAS_ONLY, band));
    let busiest = ((tiles / multiprocessors).ceil() * total / tiles).max(longest);
    // Plain weights need a launch anyway, which packs the input too.
    let launch = if packed { LAUNCH } else { 0.0 };
    let pack_pass = match geometry.input_bytes(tiling) {
        0 => 0.0,
        bytes => launch + bytes as f64 / multiprocessors / PACKED_BYTES_PER_CLOCK,
    };
    (tiles.max(most_tiles.sum()) < (INDEX_LIMIT / 2) as f64)
        .then_some(busiest + latency + pack_pass)
}

/// The clocks for which nothing hides a tile's waits: a block of the tiled kernel needs its
/// neighbours for that, and has none at the start and the end.
fn exposed(units: Units, tiling: &Tiling, tile_clocks: f64, steps: &Steps) -> f64 {
    let waits = if tiling.packs_input { 300.0 } else { 800.0 } * steps.count as f64;
    match (tiling.main_loop, units) {
        (Loop::Hopper, _) => 3000.0,
        (_, Units::TensorCores) => 1500.0 + 0.7 * tile_clocks + waits,
        (_, Units::Fma) => (1.5 * tile_clocks).min(20_000.0 + 0.3 * tile_clocks) + waits,
    }
}

/// The clocks that a multiprocessor spends on one tile.
fn tile_clocks(geometry: &Geometry, tiling: &Tiling, band: &Band, steps: &Steps) -> f64 {
    let packing = &geometry.packing;
    let (rows, columns) = (tiling.rows as f64, tiling.columns as f64);
    let slices = (packing.slabs * band.lines * band.taps) as f64;
    let points = (packing.slabs * band.lines * steps.tap_groups * steps.window) as f64;
    let point = match tiling.packs_input {
        true => COPY,
        false if geometry.reads_pairs() => PAIRED_GATHER,
        false => GATHER,
    };
    let loads = slices * rows * COPY + points * point;
    // A thread writes channels in vectors only if it finds 16 of them among the rows that it drains.
    let scatters = |rows: usize| geometry.layouts.channels_last && rows < 16 * band.phases();

    let Loop::Tiled([warp_rows, warp_columns]) = tiling.main_loop else {
        let store = if scatters(tiling.rows) { SCATTERED_STORE } else { HOPPER_STORE };
        return loads.max(slices * columns.max(96.0)) + store * rows * columns + 2000.0;
    };
    let (slice, load_share) = match (packing.units, warp_rows) {
        (Units::TensorCores, 16) => (55.0, 1.0),
        (Units::TensorCores, _) => (120.0, 1.0),
        (Units::Fma, 16) => (240.0, 0.4),
        (Units::Fma, _) => (9.4 * warp_columns as f64, 0.4),
    };
    let store = match scatters(warp_rows) {
        true => SCATTERED_STORE,
        false if geometry.writes_quads() => QUAD_STORE,
        false => STORE,
    };
    slices * slice
        + loads * load_share
        + store * rows * columns
        + 100.0 * steps.count as f64
        + 200.0
}
