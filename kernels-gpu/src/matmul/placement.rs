//! Where a warp's sums belong in the output, and the way that they take there.

use core::marker::PhantomData;

use warpsmith_device::{Float, Shared, thread, warp};
use warpsmith_tile::{PaddedTile, PerColumn, RegisterLayout, RegisterTile, SharedLayout};

use super::destination::MatrixRoute;
use super::schedule::Work;
use super::{MatrixOutput, Plane};
use crate::gemm::epilogue::{Backlog, Bias, Epilogue, Piece, Placement, Staging, Writers, drain};

const PIECE_ROWS: usize = 16;
const PIECE_COLUMNS: usize = 32;
/// Padded, so that reading down a column is nearly free of bank conflicts.
const PITCH: u32 = PIECE_COLUMNS as u32 + 4;

/// The shared memory through which a warp drains its sums.
pub(super) const STAGING_BYTES: u32 = PaddedTile::bytes(PIECE_ROWS as u32, PITCH);

/// This warp's first row and column in a tile of `width`, which the warps cover row after row.
#[inline(always)]
pub(super) fn warp_corner(width: u32, [rows, columns]: [usize; 2]) -> [u32; 2] {
    let (warp, across) = (warp::uniform_index(), width / columns as u32);
    [warp / across * rows as u32, warp % across * columns as u32]
}

/// The place of one warp's sums.
pub(super) struct WarpPlacement<'a, T> {
    output: &'a MatrixOutput,
    /// Its row and column are the warp's own.
    work: Work,
    spares_registers: bool,
    element: PhantomData<T>,
}

impl<'a, T: Float> WarpPlacement<'a, T> {
    /// For sums that start at this row and column of `work`'s tile.
    #[inline(always)]
    pub fn new(output: &'a MatrixOutput, work: &Work, [row, column]: [u32; 2]) -> Self {
        let work = Work { row: work.row + row, column: work.column + column, ..*work };
        WarpPlacement { output, work, spares_registers: false, element: PhantomData }
    }

    /// With `spares`, it drains in shorter batches, which take fewer registers.
    #[inline(always)]
    pub fn sparing_registers(self, spares: bool) -> Self {
        WarpPlacement { spares_registers: spares, ..self }
    }

    /// Finishes a linear layer's sums, and leaves them in the empty backlog.
    #[inline(always)]
    pub fn defer<const N: usize>(
        &self,
        sums: &mut RegisterTile<16, N>,
        backlog: &mut Backlog<T, N>,
    ) {
        if !self.epilogue().is_plain() {
            self.epilogue().finish_linear(sums, &self.biases());
        }
        backlog.fill(sums, self.corner(), self.left([0, 0]));
    }

    /// Finishes a linear layer's sums of a main loop that has freed the block's shared memory, and
    /// writes them as aligned vectors of halves.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub fn store_vectors<const ROWS: usize, const COLUMNS: usize>(
        &self,
        sums: &RegisterTile<ROWS, COLUMNS>,
    ) {
        let MatrixOutput { out, rows, columns, .. } = *self.output;
        let out = out.matrices.cast::<T>().matrix(self.work.batch, [rows, columns]);
        let layout = SharedLayout::new(16, COLUMNS as u32);
        let staged =
            layout.at(Shared::base().add(thread::thread_idx() / warp::SIZE * layout.bytes()));
        let biases = self.biases();
        for strip in 0..ROWS / 16 {
            let mut sums = sums.part::<16, COLUMNS>([strip, 0]);
            if !self.epilogue().is_plain() {
                self.epilogue().finish_linear(&mut sums, &biases);
            }
            warp::sync();
            sums.narrow::<T>().store(&staged);
            warp::sync();
            staged.store_vectors(&out.moved([self.work.row + 16 * strip as u32, self.work.column]));
        }
    }

    /// A linear layer's bias, or zeros.
    #[inline(always)]
    fn biases<const N: usize>(&self) -> PerColumn<N> {
        let bias = &self.output.bias;
        let len = if bias.is_present() { self.left([0, 0])[1] } else { 0 };
        PerColumn::load_halves(bias.matrices.data.cast::<T>().add(self.work.column), len)
    }

    /// Its first result in the output's tensor map.
    #[inline(always)]
    pub fn corner(&self) -> [u32; 4] {
        let Work { row, column, batch: [outer, inner], .. } = self.work;
        [column, row, inner, outer]
    }

    /// The bias, which is one row of halves, or one column if it is `per_row`.
    #[inline(always)]
    pub fn bias(&self, per_row: bool) -> Bias<T> {
        let first = self.output.bias.matrices.cast::<T>().at(self.work.batch, 0, 0);
        let [rows, columns] = self.left([0, 0]);
        let (start, len) =
            if per_row { (self.work.row, rows) } else { (self.work.column, columns) };
        Bias { first: first.add(start), len }
    }

    /// Its first result in the residual's tensor map, which lacks the axes that it is broadcast along.
    #[inline(always)]
    pub fn residual_corner(&self) -> [u32; 4] {
        let ([column, row, inner, outer], strides) =
            (self.corner(), self.output.residual.matrices.batch_strides);
        [column, row, inner * u32::from(strides[1] != 0), outer * u32::from(strides[0] != 0)]
    }

    /// Finishes and writes sums from the tensor cores, with [`STAGING_BYTES`] at `memory`.
    #[inline(always)]
    pub fn store<const N: usize>(&self, sums: &RegisterTile<16, N>, memory: Shared<u8>) {
        let MatrixOutput { rows, columns, stores_pairs, .. } = *self.output;
        if stores_pairs {
            let out = self.epilogue().out.matrices.cast::<f32>();
            let matrix = out.matrix(self.work.batch, [rows, columns]);
            sums.store(&matrix.moved([self.work.row, self.work.column]));
        } else {
            self.drain(sums, memory);
        }
    }

    /// Finishes and writes the sums of a main loop that has freed the block's shared memory.
    #[inline(always)]
    pub fn drain_after_loop<const ROWS: usize, const COLUMNS: usize>(
        &self,
        sums: &RegisterTile<ROWS, COLUMNS, impl RegisterLayout>,
    ) {
        self.drain(sums, Shared::base().add(thread::thread_idx() / warp::SIZE * STAGING_BYTES));
    }

    #[inline(always)]
    fn drain<const ROWS: usize, const COLUMNS: usize>(
        &self,
        sums: &RegisterTile<ROWS, COLUMNS, impl RegisterLayout>,
        memory: Shared<u8>,
    ) {
        let writers = Writers::warp();
        drain(sums, &Staging::<PIECE_ROWS, PIECE_COLUMNS> { memory, pitch: PITCH, writers }, self);
    }

    #[inline(always)]
    fn route(&self, [row, column]: [u32; 2], step: [u32; 2]) -> MatrixRoute {
        let first = [self.work.row + row, self.work.column + column];
        MatrixRoute { batch: self.work.batch, first, step }
    }
}

impl<T: Float> Placement for WarpPlacement<'_, T> {
    type Element = T;
    type View = Plane;

    #[inline(always)]
    fn epilogue(&self) -> Epilogue<Plane> {
        self.output.epilogue(self.work.slice)
    }

    #[inline(always)]
    fn left(&self, [row, column]: [u32; 2]) -> [u32; 2] {
        [
            self.output.rows.saturating_sub(self.work.row + row),
            self.output.columns.saturating_sub(self.work.column + column),
        ]
    }

    #[inline(always)]
    fn along_row(&self, first: [u32; 2]) -> Option<MatrixRoute> {
        Some(self.route(first, [0, 1]))
    }

    /// Each thread walks down a column. In a column-major output, two share each row and walk along it.
    #[inline(always)]
    fn write(&self, piece: &Piece) {
        let (member, [height, width]) = (piece.writers.member, piece.shape);
        let columns = self.left(piece.corner)[1].min(width);
        let ([row, column], step, len) = match self.output.column_major {
            true => {
                ([member % height, member / height], [0, 2], (columns + 1 - member / height) / 2)
            }
            false => ([0, member], [1, 0], piece.rows),
        };
        if row < piece.rows && column < columns {
            let route = self.route([piece.corner[0] + row, piece.corner[1] + column], step);
            let portion = piece.portion(self, [[row, column], step], len, route);
            if self.spares_registers { portion.write::<8>() } else { portion.write::<16>() }
        }
    }
}
