//! Arithmetic on register tiles, in each layout.

use warpsmith_device::math::max_nan;
use warpsmith_device::{Arch, Shared, bf16, f16, kernel, thread};
use warpsmith_tile::{
    FmaCombs, FmaSquares, Octets, PaddedTile, PerColumn, PerRow, RegisterLayout, RegisterTile,
    TensorCores,
};

use super::*;

fn inputs<const ROWS: usize, const COLUMNS: usize, L: RegisterLayout>()
-> RegisterTile<ROWS, COLUMNS, L> {
    let mut tile = RegisterTile::ZERO;
    tile.map_at(|zero, [row, column]| zero + input(row, column));
    tile
}

fn record<const ROWS: usize, const COLUMNS: usize>(
    p: &Params<f32>,
    tile: &RegisterTile<ROWS, COLUMNS, impl RegisterLayout>,
) {
    let staged = PaddedTile::new(Shared::base().add(4096), COLUMNS as u32 + 4);
    tile.store_padded(&staged);
    p.record([ROWS as u32, COLUMNS as u32], |at| staged.at(at).load());
}

macro_rules! in_each_layout {
    ($kernel:ident, $shape:expr, $expected:expr) => {
        for kernel in [
            $kernel::<TensorCores>(),
            $kernel::<Octets>(),
            $kernel::<FmaSquares>(),
            $kernel::<FmaCombs>(),
        ] {
            check(kernel, Arch::Sm75, Case::default(), $shape, $expected);
        }
    };
}

#[kernel(threads = 32, shared = 32 << 10, for L in [TensorCores, Octets, FmaSquares, FmaCombs])]
fn maps<L: RegisterLayout>(p: &Params<f32>) {
    let mut tile = inputs::<48, 64, L>();
    tile.map(|value| 2.0 * value);
    tile.map_rows(&PerRow::from_fn(|row| row as f32), |value, row| value - 16.0 * row);
    tile.map_columns(&PerColumn::from_fn(|column| column as f32), |value, c| value - 1024.0 * c);
    tile.map_with(&inputs(), |value, other| value - other);
    record(p, &tile);
}

#[test]
fn maps_meet_the_right_rows_and_columns() {
    in_each_layout!(maps, [48, 64], |r, c| input(r, c) - (16 * r + 1024 * c) as f32);
}

#[kernel(threads = 32, shared = 32 << 10, for L in [TensorCores, Octets, FmaSquares, FmaCombs])]
fn reductions<L: RegisterLayout>(p: &Params<f32>) {
    let mut tile = inputs::<32, 96, L>();
    tile.map_at(|value, [row, column]| value * ((row + column) % 50) as f32);
    let (sums, peaks) = (tile.reduce_rows(|a, b| a + b), tile.reduce_rows(max_nan));
    let both = sums.zip(&peaks, |sum, peak| 1000.0 * sum + peak);
    tile.map_rows(&both.zip(&PerRow::splat(0.5), |a, b| a - b), |_, row| row);
    record(p, &tile);
}

#[test]
fn every_lane_of_a_row_gets_its_reduction() {
    let row = |r: u32| (0..96).map(move |c| input(r, c) * ((r + c) % 50) as f32);
    let expected = |r, _| 1000.0 * row(r).sum::<f32>() + row(r).fold(f32::MIN, f32::max) - 0.5;
    in_each_layout!(reductions, [32, 96], expected);
}

#[kernel(threads = 32, shared = 32 << 10, for L in [TensorCores, Octets, FmaSquares, FmaCombs])]
fn parts<L: RegisterLayout>(p: &Params<f32>) {
    record(p, &inputs::<64, 96, L>().part::<32, 32>([1, 2]));
}

#[test]
fn a_part_is_counted_in_parts() {
    in_each_layout!(parts, [32, 32], |r, c| input(32 + r, 64 + c));
}

#[kernel(threads = 32, shared = 32 << 10, for L in [TensorCores, Octets, FmaSquares, FmaCombs])]
fn strips<L: RegisterLayout>(p: &Params<f32>) {
    let tile = inputs::<64, 96, L>();
    record(p, &RegisterTile::<32, 32, L>::stacked(&[tile.part([3, 1]), tile.part([0, 1])]));
}

#[test]
fn strips_are_stacked_from_the_top() {
    in_each_layout!(strips, [32, 32], |r, c| input((48 + r) % 64, 32 + c));
}

#[kernel(threads = 32, shared = 32 << 10, for L in [TensorCores, Octets, FmaSquares, FmaCombs])]
fn outer_products<L: RegisterLayout>(p: &Params<f32>) {
    let (wide, halves) = (Shared::<f32>::base(), Shared::<u8>::base().add(2048).cast::<bf16>());
    for_each_place([1, 512], |[_, i]| {
        wide.add(i).store(input(0, i));
        halves.add(i).store(bf16::from_f32(input(1, i)));
    });
    thread::sync_threads();
    let mut tile = RegisterTile::<32, 64, L>::ZERO;
    tile.add_outer_rows(&PerRow::load(wide), &PerColumn::load(halves));
    for (k, columns) in (0..).zip(&PerColumn::load_interleaved(wide, 8)) {
        tile.add_outer_product(&PerRow::load_sixteens(halves.add(16 * k), 64), columns);
    }
    record(p, &tile);
}

#[test]
fn vectors_load_and_multiply() {
    let term =
        |r: u32, c: u32, k: u32| input(1, r / 16 * 64 + 16 * k + r % 16) * input(0, 8 * c + k);
    let expected = |r, c| input(0, r) * input(1, c) + (0..4).map(|k| term(r, c, k)).sum::<f32>();
    in_each_layout!(outer_products, [32, 64], expected);
}

#[kernel(threads = 32, for T in [f16, bf16])]
fn column_halves<T: Float>(p: &Params<T>) {
    let mut tile = RegisterTile::<16, 64>::ZERO;
    tile.map_columns(&PerColumn::load_halves(p.input, 42), |_, column| column);
    tile.store(&warpsmith_tile::GlobalTile::row_major(p.output, [PITCH; 2]));
}

#[test]
fn halves_load_up_to_their_end() {
    let expected = |_, c| if c < 42 { input(0, c) } else { 0.0 };
    check(column_halves::<f16>(), Arch::Sm75, Case::default(), [16, 64], expected);
    check(column_halves::<bf16>(), Arch::Sm80, Case::default(), [16, 64], expected);
}

#[kernel(threads = 32, shared = 32 << 10, for L in [TensorCores, Octets, FmaSquares, FmaCombs])]
fn band_sums<L: RegisterLayout>(p: &Params<f32>) {
    let mut tile = inputs::<32, 64, L>();
    tile.fill_beside(true, |row| row as i32 - 3, 0.0);
    tile.fill_beside(false, |row| 2 * row as i32 + 9, 1.0);
    tile.map_rows(&tile.partial_row_sums().totals(), |value, sum| 10.0 * sum + value);
    record(p, &tile);
}

#[test]
fn a_band_is_kept_and_its_partial_sums_add_up() {
    let kept = |row: u32, column: u32| match column {
        _ if column >= 2 * row + 9 => 1.0,
        _ if column + 3 < row => 0.0,
        _ => input(row, column),
    };
    in_each_layout!(band_sums, [32, 64], |r, c| 10.0 * (0..64).map(|j| kept(r, j)).sum::<f32>()
        + kept(r, c));
}
