//! A warp's product. Each slice is read while the last is multiplied, as few warps may share its scheduler.

use warpsmith_device::{Float, opaque};
use warpsmith_tile::{Factors, OperandTile, RegisterTile, SharedTile, slice_depth};

use super::{COMBS, Params, TEETH};

/// Adds every tap of every slab. `inputs` is the warp's part of the first comb.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
pub(super) fn add<T: Float, const ROWS: usize>(
    p: &Params<T>,
    sums: &mut [RegisterTile<ROWS, TEETH>; COMBS],
    weights: &SharedTile<T>,
    inputs: &SharedTile<T>,
) {
    let pair = |slab: u32, tap: u32| Pair::new(p, [weights, inputs], slab, tap);
    let (mut slab, mut tap, mut current) = (0, 0, pair(0, 0));
    let mut first = current.read::<ROWS>(0);
    loop {
        let second = current.read::<ROWS>(1);
        (0..COMBS).for_each(|comb| sums[comb].add_factors(&first[comb]));
        let wraps = tap + 1 == p.taps;
        (slab, tap) = (slab + 2 * u32::from(wraps), opaque(if wraps { 0 } else { tap + 1 }));
        // After the last pair another is read in vain, which is cheaper than a branch.
        current = pair(slab.min(p.slabs - 2), tap);
        first = current.read(0);
        (0..COMBS).for_each(|comb| sums[comb].add_factors(&second[comb]));
        if slab == p.slabs {
            break;
        }
    }
}

/// One tap over two slabs, which share the arithmetic of their addresses.
struct Pair<T> {
    /// Those of the first slab.
    weights: SharedTile<T>,
    combs: [SharedTile<T>; COMBS],
    /// The slices of weights from one slab to the next.
    taps: u32,
}

impl<T: Float> Pair<T> {
    #[inline(always)]
    fn new(p: &Params<T>, [weights, inputs]: [&SharedTile<T>; 2], slab: u32, tap: u32) -> Self {
        let (depth, point) = (slice_depth::<T>(), p.lead + tap * p.tap_step);
        let inputs = inputs.columns(slab * depth, depth);
        Pair {
            weights: weights.columns((slab * p.taps + tap) * depth, depth),
            combs: core::array::from_fn(|comb| inputs.moved([p.row_of(point + comb as u32), 0])),
            taps: p.taps,
        }
    }

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn read<const ROWS: usize>(&self, slab: u32) -> [Factors<T, ROWS, TEETH>; COMBS] {
        let channel = slab * slice_depth::<T>();
        let weights =
            OperandTile::<T, ROWS, 16>::load(&self.weights.moved([0, channel * self.taps]));
        core::array::from_fn(
            #[inline(always)]
            |comb| Factors::load(&weights, &self.combs[comb].moved([0, channel]).transposed(), 0),
        )
    }
}
