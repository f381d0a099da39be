//! Asynchronous products by four warps, through `wgmma`.

use warpsmith_device::Float;
use warpsmith_device::wgmma::{self, Accumulator};

use super::split::split_block;
use super::{Lhs, Side, slices};
use crate::{RegisterTile, SharedTile, slice_depth};

/// 64 by `COLUMNS` sums, to which Hopper's tensor cores add while the threads go on. `COLUMNS` is a
/// multiple of 16 up to 256.
///
/// Warp `w` of a warpgroup holds rows `16 * w` on. All 128 threads make each call together, and the
/// tile stays in place while a product is in flight. Needs sm_90a.
#[repr(transparent)]
pub struct WarpgroupTile<const COLUMNS: usize>(RegisterTile<16, COLUMNS>);

impl<const COLUMNS: usize> WarpgroupTile<COLUMNS> {
    /// A tile of zeros.
    pub const ZERO: Self = {
        assert!(COLUMNS.is_multiple_of(16) && COLUMNS <= 256);
        WarpgroupTile(RegisterTile::ZERO)
    };

    /// Starts `self = lhs * rhs`, plus `self` if `keep`, as one group for [`wgmma::wait`].
    ///
    /// `lhs` is all 64 rows in shared memory, or this warp's 16 in registers. Shared tiles of halves
    /// may be transposed. f32 is truncated to TF32, and its depth is contiguous in both factors:
    /// [`OperandTile::load`](crate::OperandTile::load) can turn an `lhs` whose depth is not.
    ///
    /// Threads that wrote the factors have called [`fence_shared`](warpsmith_device::tma::fence_shared).
    #[inline(always)]
    #[track_caller]
    pub fn start_product<T: Float>(&mut self, lhs: &impl Lhs<T>, rhs: &SharedTile<T>, keep: bool) {
        self.start_products([(lhs, rhs)], keep);
    }

    /// As [`start_product`](Self::start_product), for the sum of several, which are added in order.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    #[track_caller]
    pub fn start_products<T: Float, A: Lhs<T>, const N: usize>(
        &mut self,
        terms: [(&A, &SharedTile<T>); N],
        keep: bool,
    ) {
        wgmma::fence();
        for term in 0..N {
            let (lhs, rhs) = terms[term];
            let rows = if lhs.in_shared_memory().is_some() { 64 } else { 16 };
            for slice in 0..slices(lhs, rhs, [rows, COLUMNS]) {
                self.start_slice(lhs, &rhs.transposed(), slice, keep || term + slice > 0);
            }
        }
        wgmma::commit();
    }

    /// As [`start_product`](Self::start_product), for tiles that lie one below the other: `lhs` has 64
    /// rows for each.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    #[track_caller]
    pub fn start_stacked_product<T: Float, const TILES: usize>(
        tiles: &mut [Self; TILES],
        lhs: &SharedTile<T>,
        rhs: &SharedTile<T>,
        keep: bool,
    ) {
        wgmma::fence();
        for slice in 0..slices(lhs, rhs, [64 * TILES, COLUMNS]) {
            for tile in 0..TILES {
                let lhs = lhs.rows(64 * tile as u32, 64);
                tiles[tile].start_slice(&lhs, &rhs.transposed(), slice, keep || slice > 0);
            }
        }
        wgmma::commit();
    }

    /// As [`start_product`](Self::start_product), for one slice of f32 that keeps its accuracy. `lhs` is
    /// this warp's 16 rows, and `rhs` the two parts that [`split_tf32`](crate::split_tf32) gives. It first
    /// waits for the earlier products, which read the same registers.
    #[inline(always)]
    #[track_caller]
    pub fn start_split_product(
        &mut self,
        lhs: &SharedTile<f32>,
        rhs: &[SharedTile<f32>; 2],
        keep: bool,
    ) {
        let [a, a_rest] = split_block(&lhs.load_block(Side::Lhs, 0, 0));
        let [b, b_rest] = [rhs[0].transposed().descriptor(0), rhs[1].transposed().descriptor(0)];
        wgmma::wait::<0>();
        wgmma::fence();
        let sums = self.accumulator();
        sums.multiply_registers::<f32, false>(a_rest, b, keep);
        sums.multiply_registers::<f32, false>(a, b_rest, true);
        sums.multiply_registers::<f32, false>(a, b, true);
        wgmma::commit();
    }

    /// The first `WIDTH` columns, as a tile of their own.
    #[inline(always)]
    pub fn first_columns<const WIDTH: usize>(&mut self) -> &mut WarpgroupTile<WIDTH> {
        assert!(WIDTH.is_multiple_of(16) && WIDTH <= COLUMNS, "the tile has no such columns");
        // SAFETY: both are transparent wrappers of f32 that go by column, and this one has more.
        unsafe { &mut *core::ptr::from_mut(self).cast() }
    }

    /// The columns of both operands are their depth.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    #[track_caller]
    fn start_slice<T: Float>(
        &mut self,
        lhs: &impl Lhs<T>,
        rhs: &SharedTile<T>,
        slice: usize,
        keep: bool,
    ) {
        let (sums, depth) = (self.accumulator(), slice as u32 * slice_depth::<T>());
        let b = rhs.descriptor(depth);
        let Some(lhs) = lhs.in_shared_memory() else {
            let a = lhs.lhs_block(0, slice);
            return match rhs.layout.transposed {
                false => sums.multiply_registers::<T, false>(a, b, keep),
                true => sums.multiply_registers::<T, true>(a, b, keep),
            };
        };
        let a = lhs.descriptor(depth);
        match (lhs.layout.transposed, rhs.layout.transposed) {
            (false, false) => sums.multiply::<T, false, false>(a, b, keep),
            (false, true) => sums.multiply::<T, false, true>(a, b, keep),
            (true, false) => sums.multiply::<T, true, false>(a, b, keep),
            (true, true) => sums.multiply::<T, true, true>(a, b, keep),
        }
    }

    /// Waits for all the warpgroup's products, and gives this warp's rows.
    #[inline(always)]
    #[track_caller]
    pub fn wait(&mut self) -> &mut RegisterTile<16, COLUMNS> {
        wgmma::wait::<0>();
        self.settled()
    }

    /// This warp's rows, once [`wgmma::wait`] has covered the tile's last product.
    #[inline(always)]
    #[track_caller]
    pub fn settled(&mut self) -> &mut RegisterTile<16, COLUMNS> {
        self.accumulator().fragments();
        &mut self.0
    }

    #[inline(always)]
    fn accumulator(&mut self) -> &mut Accumulator<COLUMNS> {
        Accumulator::in_place(&mut self.0.values[0])
    }
}
