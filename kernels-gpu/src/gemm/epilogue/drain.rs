//! The way out for any strides, alignment and epilogue.
//!
//! A thread's sums are seldom neighbours in the output. So a tile passes through shared memory, a
//! piece at a time, and there the threads divide it anew. One copy of the code serves every piece.

use warpsmith_device::{Float, Shared, opaque, rolled, warp};
use warpsmith_tile::{PaddedTile, RegisterLayout, RegisterTile};

use super::{Epilogue, View, Writers};

/// Where the sums of some [`Writers`] belong in the output. Rows and columns count from their first.
pub trait Placement {
    /// The kernel's own type.
    type Element: Float;
    /// How the family addresses its tensors.
    type View: View;

    /// What happens to the sums.
    fn epilogue(&self) -> Epilogue<Self::View>;

    /// The rows and columns from `corner` on that may hold results.
    fn left(&self, corner: [u32; 2]) -> [u32; 2];

    /// The channel of a row, in a family with parameters for each.
    #[inline(always)]
    fn channel(&self, _row: u32) -> u32 {
        0
    }

    /// The route along a row from `first` on, in a family with a bias for each result.
    #[inline(always)]
    fn along_row(&self, _first: [u32; 2]) -> Option<<Self::View as View>::Route> {
        None
    }

    /// Writes this thread's [portions](Piece::portion) of a piece, chosen so that neighbouring
    /// threads write neighbouring results.
    fn write(&self, piece: &Piece);
}

/// Shared memory for one piece: `ROWS` by `COLUMNS` sums of each of the writers' warps.
pub struct Staging<const ROWS: usize, const COLUMNS: usize> {
    /// Where it starts.
    pub memory: Shared<u8>,
    /// Values from one row to the next.
    pub pitch: u32,
    /// Who shares it. If there are several warps, `ROWS` is the whole height of each one's tile.
    pub writers: Writers,
}

/// Some of a tile's sums, in shared memory.
pub struct Piece {
    pub(super) sums: PaddedTile,
    /// Its first row and column in the tile.
    pub corner: [u32; 2],
    /// Its rows and columns.
    pub shape: [u32; 2],
    /// Its rows that hold results.
    pub rows: u32,
    /// Who writes it.
    pub writers: Writers,
}

/// Finishes and writes the tiles of the staging's writers. The sums already hold their channels' bias.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
pub fn drain<
    const ROWS: usize,
    const COLUMNS: usize,
    const PIECE_ROWS: usize,
    const PIECE_COLUMNS: usize,
>(
    sums: &RegisterTile<ROWS, COLUMNS, impl RegisterLayout>,
    staging: &Staging<PIECE_ROWS, PIECE_COLUMNS>,
    placement: &impl Placement,
) {
    let (staged, writers) = (PaddedTile::new(staging.memory, staging.pitch), staging.writers);
    let (height, width) = (PIECE_ROWS as u32, PIECE_COLUMNS as u32);
    let shape = [writers.threads / warp::SIZE * height, width];
    let across = COLUMNS / PIECE_COLUMNS;
    let pieces = ROWS / PIECE_ROWS * across;

    for index in rolled(0..pieces as u32) {
        let corner = [index / across as u32 * height, index % across as u32 * width];
        let [rows, columns] = placement.left(corner);
        if rows > 0 && columns > 0 {
            writers.sync();
            // Registers cannot be indexed at run time, so each piece has its own stores.
            for part in 0..pieces {
                if pieces == 1 || index == part as u32 {
                    sums.part::<PIECE_ROWS, PIECE_COLUMNS>([part / across, part % across])
                        .store_padded(&staged.moved([writers.own_warp() * height, 0]));
                }
            }
            writers.sync();

            // Beside the widest tile no registers are left to carry a thread's indices from piece to
            // piece, and a lone warp's are cheap to work out again.
            let forgets = COLUMNS == 256 || (pieces > 1 && writers.threads == warp::SIZE);
            let member = if forgets { opaque(writers.member) } else { writers.member };
            let (rows, writers) = (rows.min(shape[0]), Writers { member, ..writers });
            let piece = Piece { sums: staged, corner, shape, rows, writers };
            if placement.epilogue().activates() {
                piece.activate(placement);
                writers.sync();
            }
            placement.write(&piece);
            // If the threads met again only at the loop's head, ptxas would take it for divergent.
            warp::sync();
        }
        // With no loop, a lone piece's registers are free once it is staged.
        if pieces == 1 {
            break;
        }
    }
}

impl Piece {
    /// Applies all that comes before the residuals, in place. A thread takes two quads of one row at
    /// a time, and so of one channel.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn activate<P: Placement>(&self, placement: &P) {
        let (epilogue, [top, left], [height, width]) =
            (placement.epilogue(), self.corner, self.shape);
        let (Writers { member, threads }, threads_in_row) = (self.writers, width / 8);
        for round in rolled(0..height * threads_in_row / threads) {
            let index = round * threads + member;
            let (row, column) = (index / threads_in_row, index % threads_in_row * 4);
            if row < self.rows {
                let (first, second) = (self.sums.at([row, column]), width / 2);
                let mut quads = [first.load_array::<4>(), first.add(second).load_array()];
                let route = |column: u32| {
                    let first = [top + row, left + column];
                    placement.along_row(first).map(|route| (route, placement.left(first)[1]))
                };
                if let (Some(a), Some(b)) = (route(column), route(column + second)) {
                    quads = epilogue.scale_and_bias::<P::Element, 4, 2>([a, b], quads);
                }
                let mut values: [f32; 8] = bytemuck::cast(quads);
                epilogue.activate::<P::Element, 8>(placement.channel(top + row), &mut values);
                quads = bytemuck::cast(values);
                first.store_array(quads[0]);
                first.add(second).store_array(quads[1]);
            }
        }
    }
}
