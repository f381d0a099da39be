//! What the exits share: a warpgroup's results pass through shared memory, a *piece* of 64
//! columns at a time.

use warpsmith_device::{Float, Shared, opaque, thread, warp, wgmma};
use warpsmith_tile::{PaddedTile, RegisterTile};

use super::{BLOCK_ROWS, Params};
use crate::conv::Rows;
use crate::conv::input::Site;
use crate::gemm::hopper::WARPS_IN_GROUP;

/// The columns of a piece.
pub(super) const PIECE: u32 = 64;
/// The values between the staged rows.
const ROW_PITCH: u32 = TAIL as u32 + PIECE;
/// The values between the staged columns, where a piece is staged by those.
const COLUMN_PITCH: u32 = BLOCK_ROWS + 4;
/// The shared memory of one warpgroup.
pub(super) const STAGING_BYTES: u32 = PaddedTile::bytes(BLOCK_ROWS, ROW_PITCH);

/// The columns that are activated together.
pub(super) const HALF: usize = PIECE as usize / 2;

/// A staged row starts with so many columns of the previous piece, for the quads that lie in both.
const TAIL: usize = 8;

/// A warp's part of half a piece.
pub(super) type Half = RegisterTile<16, HALF>;

/// A thread that writes a warpgroup's results.
pub(super) struct Writer<'a, T> {
    pub p: &'a Params<T>,
    band: u32,
    group: u32,
    /// Their first row in the band, and their first point.
    pub corner: [u32; 2],
    /// The thread's place in its warpgroup.
    pub member: u32,
    barrier: u32,
    staging: Shared<u8>,
}

impl<'a, T: Float> Writer<'a, T> {
    /// It asks anew for the thread's place, so that nothing that follows from it waits in a register
    /// through the products.
    #[inline(always)]
    pub fn new(
        p: &'a Params<T>,
        band: u32,
        group: u32,
        corner: [u32; 2],
        warp: u32,
        staging: Shared<u8>,
    ) -> Self {
        Writer {
            p,
            band,
            group,
            corner,
            member: opaque(thread::thread_idx()) % wgmma::THREADS,
            barrier: 3 + warp / WARPS_IN_GROUP,
            staging: Shared::from_address(opaque(staging.address())),
        }
    }

    /// Those of the band, and how many of them the results have.
    #[inline(always)]
    pub fn rows(&self) -> (Rows, u32) {
        let rows = self.p.band(self.band).rows;
        (rows, (rows.count - self.corner[0]).min(BLOCK_ROWS))
    }

    /// Waits for the warpgroup: before a piece is staged, and before it is read.
    #[inline(always)]
    pub fn sync(&self) {
        thread::barrier_sync(self.barrier, wgmma::THREADS);
    }

    /// The piece, if it is staged by rows.
    #[inline(always)]
    pub fn by_rows(&self) -> PaddedTile {
        PaddedTile::new(self.staging, ROW_PITCH).moved([0, TAIL as u32])
    }

    /// The piece with its columns for rows, if it is staged so.
    #[inline(always)]
    pub fn by_columns(&self) -> PaddedTile {
        PaddedTile::new(self.staging, COLUMN_PITCH)
    }

    /// This warp's first row. From a shuffle, it cannot be worked out early and held in a register.
    #[inline(always)]
    fn top() -> u32 {
        warp::uniform_index() % WARPS_IN_GROUP * 16
    }

    /// Stages this warp's part of a piece after the `tail` of the previous one, which it replaces.
    #[inline(always)]
    pub fn stage_rows(&self, halves: &[Half; 2], tail: &mut RegisterTile<16, TAIL>) {
        let to = PaddedTile::new(self.staging, ROW_PITCH).moved([Self::top(), 0]);
        tail.store_padded(&to);
        halves[0].store_padded(&to.moved([0, TAIL as u32]));
        halves[1].store_padded(&to.moved([0, (TAIL + HALF) as u32]));
        *tail = halves[1].part_from([0, HALF - TAIL]);
    }

    #[inline(always)]
    pub fn stage_columns(&self, halves: &[Half; 2]) {
        let to = self.by_columns().moved([0, Self::top()]);
        halves[0].store_padded_transposed(&to);
        halves[1].store_padded_transposed(&to.moved([HALF as u32, 0]));
    }

    /// The site of a column, which exists only if its outputs are this warpgroup's.
    #[inline(always)]
    pub fn site(&self, column: u32) -> Site {
        let (site, is_own) = self.p.strips.locate(self.corner[1] + column.min(self.p.advance));
        Site { exists: site.exists & is_own & (column < self.p.advance), ..site }
    }

    #[inline(always)]
    pub fn channel(&self, rows: &Rows, row: u32) -> u32 {
        self.p.target.channel(rows, self.group, self.corner[0] + row)
    }
}
