//! The Hopper kernel's fast way out: sums wait in registers as halves, and leave by TMA a piece at
//! a time while the next tile is being multiplied.
//!
//! The tensor cores then idle only for the conversion, and the blocks, which all finish their tiles
//! at the same moment, do not all write at that moment.

use warpsmith_device::tma::{self, Swizzle, TensorMap};
use warpsmith_device::{Float, Param, Shared, mma, warp};

use super::schedule::Work;

/// The columns and rows that a warp stores at once.
pub const STORE_TILE: [u32; 2] = [64, 16];

const PIECE_BYTES: u32 = STORE_TILE[0] * STORE_TILE[1] * 2;
const MAX_PIECES: usize = 4;

/// Shared memory that a warp needs: one piece is written while the one before it is read.
pub(super) const STAGING_BYTES: u32 = 2 * PIECE_BYTES;

/// What a warp has yet to store of its 16 rows by `N` columns.
pub(super) struct Backlog<const N: usize> {
    /// Each piece is four blocks of 16x16, laid out for [`mma::store_matrices`].
    pieces: [[[u32; 4]; 4]; MAX_PIECES],
    len: u32,
    /// Where the first piece goes.
    at: [i32; 4],
    staging_offset: u32,
}

impl<const N: usize> Backlog<N> {
    pub const EMPTY: Self =
        Backlog { pieces: [[[0; 4]; 4]; MAX_PIECES], len: 0, at: [0; 4], staging_offset: 0 };
    const PIECES: usize = N / STORE_TILE[0] as usize;

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Rounds the warp's sums into the empty backlog, dropping pieces outside `rows` by `columns`.
    #[inline(always)]
    pub fn fill<T: Float>(&mut self, fragments: &[[f32; 4]], work: &Work, rows: u32, columns: u32) {
        for block in 0..N / 16 {
            let sums: [f32; 8] = bytemuck::cast([fragments[2 * block], fragments[2 * block + 1]]);
            self.pieces[block / 4][block % 4] = bytemuck::cast(T::narrow(sums));
        }
        let pieces = (columns - work.column).div_ceil(STORE_TILE[0]).min(Self::PIECES as u32);
        self.len = if work.row < rows { pieces } else { 0 };
        self.at = [work.column as i32, work.row as i32, work.batch[1] as i32, work.batch[0] as i32];
    }

    /// Starts storing the first piece.
    #[inline(always)]
    pub fn store_one(&mut self, out: Param<TensorMap>, staging: Shared<u8>) {
        let (staging, lane) = (staging.add(self.staging_offset), warp::lane());
        tma::wait_stores::<1>();
        warp::sync();
        let row = Swizzle::Bytes128.apply(lane % 16 * 128 + lane / 16 * 16);
        for block in 0..4 {
            mma::store_matrices::<4, false>(
                staging.add(row ^ (32 * block as u32)),
                self.pieces[0][block],
            );
        }
        tma::fence_shared();
        warp::sync();
        if warp::elect() {
            tma::store(out, self.at, staging);
            tma::commit_stores();
        }
        for piece in 1..Self::PIECES {
            self.pieces[piece - 1] = self.pieces[piece];
        }
        self.len -= 1;
        self.at[0] += STORE_TILE[0] as i32;
        self.staging_offset ^= PIECE_BYTES;
    }

    /// Starts storing all the rest.
    #[inline(always)]
    pub fn store_all(&mut self, out: Param<TensorMap>, staging: Shared<u8>) {
        while !self.is_empty() {
            self.store_one(out, staging);
        }
    }
}
