//! What a stage of a Hopper kernel holds, and how it is multiplied.

use warpsmith_device::{Arch, Float, Shared, wgmma};
use warpsmith_tile::{OperandTile, Ring, SharedTile, WarpgroupTile};

use super::matrices::staged;
use crate::gemm::hopper::Consumer;

/// Bytes in a line of a staged operand, which is also the depth of a step.
pub(super) const LINE_BYTES: u32 = 128;

pub(super) const fn line_len<T>() -> u32 {
    LINE_BYTES / size_of::<T>() as u32
}

/// One line's depth of a tile's rows of the lhs, followed by those of the rhs. It is a constant.
#[derive(Clone, Copy, Debug)]
pub struct Stage {
    /// The rows of each operand.
    pub tile: [u32; 2],
    /// Which operands may be MN-major.
    pub turnable: [bool; 2],
    /// The operand whose second half comes from the second weights of a gated product.
    pub gated: Option<usize>,
}

impl Stage {
    /// That of [`wgmma`](super::wgmma). The instruction cannot transpose 32-bit elements, but it takes
    /// its lhs from registers too.
    pub const fn general(tile: [u32; 2], element_bytes: usize) -> Self {
        Stage { tile, turnable: [true, element_bytes == 2], gated: None }
    }

    /// That of [`wgmma_linear`](super::wgmma_linear) and [`wgmma_split`](super::wgmma_split).
    pub const fn k_major(tile: [u32; 2]) -> Self {
        Stage { tile, turnable: [false; 2], gated: None }
    }

    /// One whose operand `side`, a layer's weights, may be `gated`. They may be MN-major if they are
    /// whole panels of halves.
    pub const fn with_weights(
        tile: [u32; 2],
        element_bytes: usize,
        side: usize,
        gated: bool,
    ) -> Self {
        let mut stage =
            Stage { gated: if gated { Some(side) } else { None }, ..Self::k_major(tile) };
        stage.turnable[side] = element_bytes == 2 && stage.results()[side].is_multiple_of(64);
        stage
    }

    /// The rows and the columns of a tile of the output.
    #[inline(always)]
    pub const fn results(mut self) -> [u32; 2] {
        if let Some(side) = self.gated {
            self.tile[side] /= 2;
        }
        self.tile
    }

    #[inline(always)]
    pub(super) const fn bytes(self) -> u32 {
        (self.tile[0] + self.tile[1]) * LINE_BYTES
    }

    /// How many fit beside `scratch_bytes`, in each of a multiprocessor's `blocks`.
    pub(super) const fn count(self, blocks: u32, scratch_bytes: u32) -> u32 {
        // Every block after the first costs the multiprocessor another reserved kilobyte.
        let block = (Arch::Sm90a.max_shared_bytes() + 1024) / blocks - 1024;
        (block - scratch_bytes) / (self.bytes() + Ring::BARRIER_BYTES)
    }

    /// The factors at `memory`: rows by depth, and then depth by columns.
    #[inline(always)]
    pub(super) fn factors<T: Float>(
        self,
        memory: Shared<u8>,
        mn_major: [bool; 2],
    ) -> (SharedTile<T>, SharedTile<T>) {
        let lhs = staged(self.tile[0], line_len::<T>(), mn_major[0]);
        let rhs = staged(self.tile[1], line_len::<T>(), mn_major[1]);
        (lhs.at(memory), lhs.at(memory).neighbour(lhs.bytes(), rhs).transposed())
    }

    /// Starts one step's products, which add to the sums if `keep`. TF32 waits for them.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub(super) fn multiply<T: Float, const N: usize>(
        self,
        sums: &mut WarpgroupTile<N>,
        consumer: Consumer,
        memory: Shared<u8>,
        mn_major: [bool; 2],
        keep: bool,
    ) {
        // The majors are part of the instruction, so each pair has its own copy of the step.
        match (self.turnable[0] && mn_major[0], self.turnable[1] && mn_major[1]) {
            (false, false) => self.step::<T, N>(sums, consumer, memory, [false, false], keep),
            (false, true) => self.step::<T, N>(sums, consumer, memory, [false, true], keep),
            (true, false) => self.step::<T, N>(sums, consumer, memory, [true, false], keep),
            (true, true) => self.step::<T, N>(sums, consumer, memory, [true, true], keep),
        }
    }

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn step<T: Float, const N: usize>(
        self,
        sums: &mut WarpgroupTile<N>,
        consumer: Consumer,
        memory: Shared<u8>,
        mn_major: [bool; 2],
        keep: bool,
    ) {
        let ((lhs, rhs), halves) = (self.factors::<T>(memory, mn_major), size_of::<T>() == 2);
        if halves || !mn_major[0] {
            let is_alone = self.tile[0] == Consumer::GROUP_ROWS;
            let first_row = if is_alone { 0 } else { consumer.group_row() };
            sums.start_product(&lhs.rows(first_row, Consumer::GROUP_ROWS), &rhs, keep);
        } else {
            let own_rows = lhs.rows(consumer.warp_row(), Consumer::WARP_ROWS);
            sums.start_product(&OperandTile::<T, 16, 32>::load(&own_rows), &rhs, keep);
        }
        if !halves {
            wgmma::wait::<0>();
        }
    }
}
