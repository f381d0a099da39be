//! Products on the tensor cores, by a warp and by a warpgroup.

use warpsmith_device::math::max_nan;
use warpsmith_device::{Arch, bf16, f16, kernel, tma, warp, wgmma};
use warpsmith_tile::{Factors, GlobalTile, OperandTile, RegisterTile, WarpgroupTile, slice_depth};

use super::*;

/// The rhs is the input from this row on.
const RHS_TOP: u32 = 100;

fn product(depth: u32, row: u32, column: u32) -> f32 {
    (0..depth).map(|k| input(row, k) * input(RHS_TOP + k, column)).sum()
}

impl<T: Float> Params<T> {
    /// 64 rows of lhs and 64 columns of rhs, as the case lays them out.
    fn factors(&self) -> (SharedTile<T>, SharedTile<T>) {
        let Case { orders, size: [depth, _], .. } = self.case;
        let lhs = filled(orders[0].layout([64, depth]), 0, 0);
        let rhs = filled(orders[1].layout([depth, 64]), 32 << 10, RHS_TOP);
        if thread::tier() == Arch::Sm90a {
            tma::fence_shared();
        }
        thread::sync_threads();
        (lhs, rhs)
    }

    fn output_at(&self, corner: [u32; 2]) -> GlobalTile<T> {
        GlobalTile::row_major(self.output, [PITCH; 2]).moved(corner)
    }
}

/// Every pair of layouts, at depths of one, two, four and six slices: each swizzle, and several panels.
fn cases<T>() -> impl Iterator<Item = Case> {
    let orders = Order::ALL.into_iter().flat_map(|lhs| Order::ALL.map(|rhs| [lhs, rhs]));
    orders.flat_map(|orders| {
        [1, 2, 4, 6].map(|slices| Case {
            orders,
            size: [slices * slice_depth::<T>(), 0],
            ..Case::default()
        })
    })
}

fn own_warp() -> u32 {
    thread::thread_idx() / warp::SIZE
}

/// Four warps with a quarter each. The other way goes slice by slice, backwards.
#[kernel(threads = 128, shared = 64 << 10, for T in [f32, f16, bf16])]
fn by_warps<T: Float>(p: &Params<T>) {
    let ((lhs, rhs), corner) = (p.factors(), [own_warp() / 2 * 32, own_warp() % 2 * 32]);
    let (lhs, rhs) = (lhs.rows(corner[0], 32), rhs.columns(corner[1], 32));
    let mut sums = RegisterTile::<32, 32>::ZERO;
    if p.case.other_way {
        for slice in (0..p.case.size[0] / slice_depth::<T>()).rev() {
            sums.add_factors(&Factors::load(&lhs, &rhs, slice as usize));
        }
    } else {
        sums.add_product(&lhs, &rhs);
    }
    sums.store(&p.output_at(corner));
}

#[test]
fn a_warp_multiplies_every_layout() {
    fn run<T: Float>(arch: Arch, other_way: bool) {
        for case in cases::<T>().map(|case| Case { other_way, ..case }) {
            check(by_warps::<T>(), arch, case, [64, 64], |r, c| product(case.size[0], r, c));
        }
    }
    run::<f16>(Arch::Sm75, false);
    run::<bf16>(Arch::Sm80, true);
    run::<f32>(Arch::Sm80, false);
}

/// A product that is overwritten, and then three that add up.
#[kernel(threads = 128, shared = 64 << 10, tiers = [Sm90a], for T in [f32, f16, bf16])]
fn by_warpgroup<T: Float>(p: &Params<T>) {
    let ((lhs, rhs), mut sums) = (p.factors(), WarpgroupTile::<64>::ZERO);
    sums.start_product(&lhs, &rhs, true);
    sums.start_products([(&lhs, &rhs), (&lhs, &rhs)], false);
    sums.start_product(&lhs, &rhs, true);
    wgmma::wait::<0>();
    sums.settled().store(&p.output_at([16 * own_warp(), 0]));
}

#[test]
fn a_warpgroup_multiplies_every_layout() {
    fn run<T: Float>(takes: impl Fn(&Case) -> bool) {
        for case in cases::<T>().filter(takes) {
            let expected = |r, c| 3.0 * product(case.size[0], r, c);
            check(by_warpgroup::<T>(), Arch::Sm90a, case, [64, 64], expected);
        }
    }
    run::<f16>(|_| true);
    run::<bf16>(|case| case.size[0] == 64);
    run::<f32>(|case| !case.orders[0].column_major && case.orders[1].column_major);
}

/// The lhs passes through registers. The other way is the warpgroup's.
#[kernel(threads = 128, shared = 64 << 10, for T in [f32, f16])]
fn from_registers<T: Float>(p: &Params<T>) {
    let ((lhs, rhs), top) = (p.factors(), 16 * own_warp());
    let lhs = OperandTile::<T, 16, 32>::load(&lhs.rows(top, 16));
    if p.case.other_way {
        let mut sums = WarpgroupTile::<64>::ZERO;
        sums.start_product(&lhs, &rhs, false);
        sums.wait().store(&p.output_at([top, 0]));
    } else {
        let mut sums = RegisterTile::<16, 64>::ZERO;
        sums.add_product(&lhs, &rhs);
        sums.store(&p.output_at([top, 0]));
    }
}

#[test]
fn the_lhs_may_be_loaded_into_registers() {
    for (order, other_way) in
        Order::ALL.into_iter().flat_map(|order| [(order, false), (order, true)])
    {
        let case =
            Case { orders: [order, Order::ALL[1]], size: [32, 0], other_way, ..Case::default() };
        check(from_registers::<f32>(), Arch::Sm90a, case, [64, 64], |r, c| product(32, r, c));
        check(from_registers::<f16>(), Arch::Sm90a, case, [64, 64], |r, c| product(32, r, c));
    }
}

/// Like a softmax, in integers: each score's distance above a line below its row's peak.
fn weigh<const ROWS: usize>(scores: &mut RegisterTile<ROWS, 64>) {
    let peaks = scores.reduce_rows(max_nan);
    scores.map_rows(&peaks, |score, peak| max_nan(score - peak + 100.0, 0.0));
}

/// Attention's two products. The other way is the warpgroup's; else two warps have 32 rows each.
#[kernel(threads = 128, shared = 64 << 10, for T in [f16, bf16])]
fn chained<T: Float>(p: &Params<T>) {
    let (q, k) = p.factors();
    let v = k.transposed();
    if p.case.other_way {
        let (mut scores, mut out) = (WarpgroupTile::<64>::ZERO, WarpgroupTile::<32>::ZERO);
        scores.start_product(&q, &k, false);
        let scores = scores.wait();
        weigh(scores);
        out.start_product(&scores.narrow(), &v, false);
        out.wait().store(&p.output_at([16 * own_warp(), 0]));
    } else if own_warp() < 2 {
        let (mut scores, mut out) = (RegisterTile::<32, 64>::ZERO, RegisterTile::<32, 32>::ZERO);
        scores.add_product(&q.rows(32 * own_warp(), 32), &k);
        weigh(&mut scores);
        out.add_product(&scores.narrow(), &v);
        out.store(&p.output_at([32 * own_warp(), 0]));
    }
}

#[test]
fn reduced_and_narrowed_sums_are_the_next_lhs() {
    let weights: Vec<Vec<f32>> = (0..64)
        .map(|r| {
            let peak = (0..64).map(|c| product(32, r, c)).fold(f32::MIN, f32::max);
            (0..64).map(|c| (product(32, r, c) - peak + 100.0).max(0.0)).collect()
        })
        .collect();
    let expected = |r: u32, c: u32| {
        (0..).zip(&weights[r as usize]).map(|(k, w)| w * input(RHS_TOP + c, k)).sum()
    };
    for order in Order::ALL {
        let case = Case { orders: [order; 2], size: [32, 0], ..Case::default() };
        check(chained::<f16>(), Arch::Sm75, case, [64, 32], expected);
        check(chained::<bf16>(), Arch::Sm80, case, [64, 32], expected);
        let case = Case { other_way: true, ..case };
        check(chained::<f16>(), Arch::Sm90a, case, [64, 32], expected);
        check(chained::<bf16>(), Arch::Sm90a, case, [64, 32], expected);
    }
}

/// Rows 3 on of a tile of 77, as a tap of a convolution reads them.
#[kernel(threads = 128, shared = 64 << 10)]
fn from_any_row(p: &Params<f16>) {
    let (lhs, rhs) = (filled(SharedLayout::chunked(77, 32), 16 << 10, 0), p.factors().1);
    let (mut sums, lhs) = (WarpgroupTile::<64>::ZERO, lhs.rows(0, 64).moved([3, 0]));
    sums.start_product(&lhs, &rhs, false);
    let sums = sums.wait();
    sums.add_product(&lhs.rows(16 * own_warp(), 16), &rhs);
    sums.store(&p.output_at([16 * own_warp(), 0]));
}

#[test]
fn a_chunked_tile_is_multiplied_from_any_row() {
    let case = Case { size: [32, 0], ..Case::default() };
    check(from_any_row(), Arch::Sm90a, case, [64, 64], |r, c| 2.0 * product(32, r + 3, c));
}
