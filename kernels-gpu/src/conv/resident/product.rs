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
    let depth = slice_depth::<T>();
    let (weights, inputs) = (weights.columns(0, depth), inputs.columns(0, depth));
    let mut pair = Pair { p, weights, inputs, point: p.lead };
    let (mut first, mut left) = (pair.read::<ROWS>(0), p.slabs / 2 * p.taps);
    loop {
        let second = pair.read::<ROWS>(1);
        (0..COMBS).for_each(|comb| sums[comb].add_factors(&first[comb]));
        left = opaque(left - 1);
        // The last pair is read again, which is cheaper than a branch.
        if left > 0 {
            pair.advance();
        }
        first = pair.read(0);
        (0..COMBS).for_each(|comb| sums[comb].add_factors(&second[comb]));
        if left == 0 {
            break;
        }
    }
}

/// One tap over two slabs, which share the arithmetic of their addresses.
struct Pair<'a, T> {
    p: &'a Params<T>,
    /// Those of the first slab.
    weights: SharedTile<T>,
    inputs: SharedTile<T>,
    /// The point of the window that the tap reads for the tile's first column.
    point: u32,
}

impl<T: Float> Pair<'_, T> {
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn read<const ROWS: usize>(&self, slab: u32) -> [Factors<T, ROWS, TEETH>; COMBS] {
        let (p, channel) = (self.p, slab * slice_depth::<T>());
        let weights = OperandTile::<T, ROWS, 16>::load(&self.weights.moved([0, channel * p.taps]));
        core::array::from_fn(
            #[inline(always)]
            |comb| {
                let inputs = self.inputs.moved([p.row_of(self.point + comb as u32), channel]);
                Factors::load(&weights, &inputs.transposed(), 0)
            },
        )
    }

    /// Moves on to the next tap, or after the last to the next slabs.
    #[inline(always)]
    fn advance(&mut self) {
        let (p, depth) = (self.p, slice_depth::<T>());
        let wraps = self.point == p.lead + (p.taps - 1) * p.tap_step;
        self.point = if wraps { p.lead } else { self.point + p.tap_step };
        self.weights = self.weights.moved([0, depth]).moved([0, if wraps { p.taps * depth } else { 0 }]);
        self.inputs = self.inputs.moved([0, if wraps { 2 * depth } else { 0 }]);
    }
}
