//! A warpgroup's sums, of which a tile uses the first `WIDTH` columns.

use warpsmith_device::{Float, Shared, opaque, thread, warp, wgmma};
use warpsmith_tile::{RegisterTile, SharedTile, WarpgroupTile, slice_depth};

use super::results::Results;

/// The only width of [`conv_wgmma_split`](super::conv_wgmma_split), whose registers ptxas cannot share
/// among several.
pub const SPLIT_WIDTH: usize = 128;

/// The factors of one tap over two slabs: those of the first, each with its channels for columns.
pub(super) struct Slices<T> {
    pub weights: SharedTile<T>,
    pub inputs: SharedTile<T>,
    /// The slices of weights from one slab to the next.
    pub taps: u32,
}

impl<T: Float> Slices<T> {
    #[inline(always)]
    fn weights(&self, slab: u32) -> SharedTile<T> {
        self.weights.moved([0, slab * self.taps * slice_depth::<T>()])
    }

    /// Slabs 2 and 3 are the trailing parts of 0 and 1.
    #[inline(always)]
    fn inputs(&self, slab: u32) -> SharedTile<T> {
        self.inputs.moved([0, slab * slice_depth::<T>()]).transposed()
    }
}

pub(super) trait Sums<T: Float> {
    const ZERO: Self;

    /// Starts adding a pair, as one group. `follows` says whether another step of the tile came before, and
    /// another pair of the step.
    fn start<const WIDTH: usize>(&mut self, pair: &Slices<T>, follows: [bool; 2]);

    #[inline(always)]
    fn end_step(&mut self) {}

    fn write(&mut self, results: &Results<T>, staging: Shared<u8>);
}

pub(super) type Plain = WarpgroupTile<192>;

impl<T: Float> Sums<T> for Plain {
    const ZERO: Self = Self::ZERO;

    #[inline(always)]
    fn start<const WIDTH: usize>(&mut self, pair: &Slices<T>, follows: [bool; 2]) {
        let terms = [(&pair.weights(0), &pair.inputs(0)), (&pair.weights(1), &pair.inputs(1))];
        self.first_columns::<WIDTH>().start_products(terms, follows[0] | follows[1]);
    }

    #[inline(always)]
    fn write(&mut self, results: &Results<T>, staging: Shared<u8>) {
        results.write(self.settled(), staging);
    }
}

/// Tensor cores truncate as they add, so each step starts from zero and joins the total by an ordinary addition.
pub(super) struct Split {
    step: WarpgroupTile<SPLIT_WIDTH>,
    total: RegisterTile<16, SPLIT_WIDTH>,
}

impl Sums<f32> for Split {
    const ZERO: Self = Split { step: WarpgroupTile::ZERO, total: RegisterTile::ZERO };

    #[inline(always)]
    fn start<const WIDTH: usize>(&mut self, pair: &Slices<f32>, follows: [bool; 2]) {
        let top = thread::thread_idx() % wgmma::THREADS / warp::SIZE * 16;
        for slab in 0..2 {
            let parts = [pair.inputs(slab), pair.inputs(2 + slab)];
            self.step.start_split_product(
                &pair.weights(slab).rows(top, 16),
                &parts,
                follows[1] | (slab > 0),
            );
        }
    }

    #[inline(always)]
    fn end_step(&mut self) {
        self.total.map_with(self.step.wait(), |total, step| total + step);
    }

    #[inline(always)]
    fn write(&mut self, results: &Results<f32>, staging: Shared<u8>) {
        // The step's registers are never free, and this frees the total's for the writing.
        let sums = self.step.settled();
        sums.map_with(&self.total, |_, total| f32::from_bits(opaque(total.to_bits())));
        results.write(sums, staging);
        self.total = RegisterTile::ZERO;
    }
}

/// Those of a warpgroup below a band's last block, which only keeps step.
pub(super) struct Idle;

impl<T: Float> Sums<T> for Idle {
    const ZERO: Self = Idle;

    #[inline(always)]
    fn start<const WIDTH: usize>(&mut self, _: &Slices<T>, _: [bool; 2]) {}

    #[inline(always)]
    fn write(&mut self, _: &Results<T>, _: Shared<u8>) {}
}
