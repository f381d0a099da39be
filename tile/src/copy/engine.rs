//! Between global and shared memory by Hopper's copy engine.

use warpsmith_device::tma::{self, CachePolicy, TensorMap};
use warpsmith_device::{Float, Mbarrier, Param};

use crate::SharedTile;

/// One thread starts these copies. The tensor map has the layout's
/// [`panel`](crate::SharedLayout::panel) and [`swizzle`](crate::SharedLayout::swizzle), and `at` is
/// the tile's first element in it, contiguous axis first. They need sm_90a.
impl<T: Float> SharedTile<T> {
    /// Starts loading the tile. Its bytes count on `done`.
    #[inline(always)]
    #[track_caller]
    pub fn start_load<const RANK: usize>(
        &self,
        map: Param<TensorMap>,
        at: [i32; RANK],
        done: Mbarrier,
    ) {
        self.start_load_with(map, at, done, None, CachePolicy::Normal);
    }

    /// As [`start_load`](Self::start_load), with the options of [`tma::load_with`].
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    #[track_caller]
    pub fn start_load_with<const RANK: usize>(
        &self,
        map: Param<TensorMap>,
        mut at: [i32; RANK],
        done: Mbarrier,
        multicast: Option<u16>,
        policy: CachePolicy,
    ) {
        for panel in 0..self.panels() {
            tma::load_with(self.panel_start(panel), map, at, done, multicast, policy);
            at[0] = at[0].wrapping_add_unsigned(self.layout.panel()[0]);
        }
    }

    /// Starts storing the tile, as one group for [`tma::wait_stores`]. Its writers have called
    /// [`tma::fence_shared`].
    #[inline(always)]
    #[track_caller]
    pub fn start_store<const RANK: usize>(&self, map: Param<TensorMap>, mut at: [i32; RANK]) {
        for panel in 0..self.panels() {
            tma::store(map, at, self.panel_start(panel));
            at[0] = at[0].wrapping_add_unsigned(self.layout.panel()[0]);
        }
        tma::commit_stores();
    }

    #[inline(always)]
    fn panels(&self) -> u32 {
        self.layout.oriented(self.shape())[1] / self.layout.panel()[0]
    }
}
