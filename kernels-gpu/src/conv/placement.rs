//! Where the sums of the tiled kernels belong in the output, and which thread writes which.
//!
//! A row of sums is a channel at one phase, and a column is a point of the lattice. The phases of a
//! column, and then those of the next column, are neighbours in the output. So neighbouring threads
//! take them in that order, and each walks down the channels.

use warpsmith_device::Float;
use warpsmith_tile::{PerRow, RegisterLayout};

use super::destination::ImageRoute;
use super::implicit_gemm::{BandTile, ImplicitGemm};
use super::view::Point;
use super::{Images, Rows};
use crate::gemm::epilogue::{Epilogue, Piece, Placement};
use crate::index::Divisor;

/// Values between the staged rows of so many columns, padded to fall into different banks.
pub(super) const fn staging_pitch(columns: u32) -> u32 {
    columns.next_multiple_of(32) + 8
}

/// The place of a warp's sums.
pub(super) struct BandPlacement<'a, T> {
    p: &'a ImplicitGemm<T>,
    rows: Rows,
    /// Its first row and column are those of the sums.
    tile: BandTile,
}

impl<'a, T: Float> BandPlacement<'a, T> {
    /// For sums that start at this row and column of `tile`.
    #[inline(always)]
    pub fn new(p: &'a ImplicitGemm<T>, tile: &BandTile, [row, column]: [u32; 2]) -> Self {
        let (first_row, first_column) = (tile.first_row + row, tile.first_column + column);
        BandPlacement {
            p,
            rows: p.band(tile).rows,
            tile: BandTile { first_row, first_column, ..*tile },
        }
    }

    /// The bias of each row from `top` on. Rows past the band's end repeat its last.
    #[inline(always)]
    pub fn biases<const ROWS: usize, L: RegisterLayout>(&self, top: u32) -> PerRow<ROWS, L> {
        PerRow::from_fn(
            #[inline(always)]
            |row| {
                let row = (self.tile.first_row + top + row).min(self.rows.count - 1);
                self.epilogue().channel_bias::<T>(self.channel_of_band_row(row))
            },
        )
    }

    #[inline(always)]
    fn channel_of_band_row(&self, row: u32) -> u32 {
        self.p.target.channel(&self.rows, self.tile.group, row)
    }

    /// The output of a phase at a column, in channel 0; `None` if it is cropped away.
    #[inline(always)]
    fn output(&self, column: u32, phase: u32) -> Option<Point> {
        let site = self.p.lattice.locate(self.tile.first_column + column);
        let ([y, x], is_inside) = self.p.target.position(&self.rows, &site, phase);
        is_inside.then_some(Point {
            image: site.image.into(),
            channel: 0,
            y: y.into(),
            x: x.into(),
        })
    }

    /// Any phases, strides and alignment: a thread writes one phase of a column at a time.
    #[inline(always)]
    fn write_by_phase(&self, piece: &Piece) {
        let (phases, [top, left]) = (&self.rows.phases, piece.corner);
        let Some(duty) = Duty::in_piece(piece, phases) else { return };
        let (_, phase) = phases.div_rem(self.tile.first_row + top + duty.row);
        let mut column = duty.column;
        while column < piece.shape[1] {
            if let Some(point) = self.output(left + column, phase) {
                let route = ImageRoute::across_channels(point, self.channel(top + duty.row), 1);
                let walk = [[duty.row, column], [phases.get(), 0]];
                piece.portion(self, walk, duty.channels, route).write_vectors();
            }
            column += duty.column_step;
        }
    }

    /// One phase, whose columns go in aligned fours: the writers cover a few whole rows at a time.
    #[inline(always)]
    fn write_by_quad(&self, piece: &Piece) {
        let (writers, [top, left], [height, width]) = (piece.writers, piece.corner, piece.shape);
        let threads_in_row = width.next_power_of_two() / 4;
        let (row, column) = (writers.member / threads_in_row, writers.member % threads_in_row * 4);
        let Some(point) = self.output(left + column, 0).filter(|_| column < width) else { return };
        let step = writers.threads / threads_in_row;
        let route = ImageRoute::across_channels(point, self.channel(top) + row, step);
        let len = (piece.rows + step - 1 - row) / step;
        piece.portion(self, [[row, column], [step, 0]], len, route).write_quads(height / step);
    }
}

impl<T: Float> Placement for BandPlacement<'_, T> {
    type Element = T;
    type View = Images<T>;

    #[inline(always)]
    fn epilogue(&self) -> Epilogue<Images<T>> {
        self.p.target.output.epilogue()
    }

    /// Columns are cropped one by one, as they are written.
    #[inline(always)]
    fn left(&self, [row, _]: [u32; 2]) -> [u32; 2] {
        [self.rows.count.saturating_sub(self.tile.first_row + row), u32::MAX]
    }

    #[inline(always)]
    fn channel(&self, row: u32) -> u32 {
        self.channel_of_band_row(self.tile.first_row + row)
    }

    #[inline(always)]
    fn write(&self, piece: &Piece) {
        if self.p.in_quads { self.write_by_quad(piece) } else { self.write_by_phase(piece) }
    }
}

/// What one thread writes of a piece: one phase of some channels, at evenly spaced columns.
///
/// The writers form *crews*, with a seat for each phase, and the crews take the columns in turn.
/// If there are more crews than columns, the channels are cut into *sections*, each with its own.
struct Duty {
    /// The row of its phase in its first channel.
    row: u32,
    channels: u32,
    column: u32,
    column_step: u32,
}

impl Duty {
    /// `None` for a thread that is left over.
    #[inline(always)]
    fn in_piece(piece: &Piece, phases: &Divisor) -> Option<Duty> {
        let (writers, [height, width]) = (piece.writers, piece.shape);
        // A piece has no more phases than rows.
        let (crews, (crew, seat)) = match phases.get() <= height {
            true => (phases.quotient(writers.threads), phases.div_rem(writers.member)),
            false => (writers.threads / height, (writers.member / height, writers.member % height)),
        };
        let (section_crews, sections_log2) = (crews.min(width), (crews / width).max(1).ilog2());
        let (section, column) = (crew / width, crew % width);

        let channels_from = |row: u32| phases.quotient(piece.rows - row + phases.get() - 1);
        let section_channels = (channels_from(0) + (1 << sections_log2) - 1) >> sections_log2;
        let row = section * section_channels * phases.get() + seat;
        if crew >= section_crews << sections_log2 || row >= piece.rows {
            return None;
        }
        let channels = channels_from(row).min(section_channels);
        Some(Duty { row, channels, column, column_step: section_crews })
    }
}
