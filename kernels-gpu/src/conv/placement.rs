//! Where the sums of the implicit GEMM belong in the output, and which thread writes which.
//!
//! A row of sums is a channel at one phase, and a column is a point of the lattice. The phases of a
//! column, and then those of the next column, are neighbours in the output. So neighbouring threads
//! take them in that order, and each walks down the channels.

use warpsmith_device::Float;
use warpsmith_tile::{PerRow, RegisterLayout};

use super::destination::ImageRoute;
use super::input::Site;
use super::view::Point;
use super::{Images, Output};
use crate::gemm::epilogue::{Epilogue, PerChannel, Piece, Placement, Portion};
use crate::index::Divisor;

/// The rows of a band. Row `r` is output channel `r / phases` at phase `r % phases`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Rows {
    /// Those of a group.
    pub count: u32,
    /// The number of phases.
    pub phases: Divisor,
    /// The number of phases along a row of the output.
    pub phases_across: Divisor,
    /// The first phase's output at an image's first point, which may be cropped away.
    pub first_output: [i32; 2],
}

/// The output, as a GEMM sees it.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Target<T> {
    /// The tensor, and what is fused.
    pub output: Output<T>,
    /// Its height and width.
    pub size: [u32; 2],
    /// Outputs between the points of the lattice, down and across.
    pub steps: [u32; 2],
    /// Output channels of a group.
    pub channels: u32,
}

/// Values between the staged rows of so many columns, padded to fall into different banks.
pub(super) const fn staging_pitch(columns: u32) -> u32 {
    columns.next_multiple_of(32) + 8
}

/// The place of a tile's sums, or of one warp's.
pub(super) struct BandPlacement<'a, T, S> {
    pub target: &'a Target<T>,
    pub rows: Rows,
    pub group: u32,
    /// The band's row at which the sums start.
    pub first_row: u32,
    /// Gives the [`Site`] of each of their columns.
    pub site: S,
    /// See [`ImplicitGemm::in_quads`](super::ImplicitGemm::in_quads).
    pub in_quads: bool,
}

impl<T: Float, S: Fn(u32) -> Site> BandPlacement<'_, T, S> {
    /// The bias of each row from `top` on. Rows past the band's end repeat its last.
    #[inline(always)]
    pub fn biases<const ROWS: usize, L: RegisterLayout>(&self, top: u32) -> PerRow<ROWS, L> {
        PerRow::from_fn(
            #[inline(always)]
            |row| self.epilogue().channel_bias::<T>(self.nearest_channel(top + row)),
        )
    }

    /// As [`biases`](Self::biases), for a parameter that is present.
    #[inline(always)]
    pub fn parameters(&self, values: &PerChannel, top: u32) -> PerRow<16> {
        PerRow::from_fn(
            #[inline(always)]
            |row| values.get::<T>(self.nearest_channel(top + row)),
        )
    }

    #[inline(always)]
    fn nearest_channel(&self, row: u32) -> u32 {
        self.channel_of_band_row((self.first_row + row).min(self.rows.count - 1))
    }

    #[inline(always)]
    fn channel_of_band_row(&self, row: u32) -> u32 {
        self.group * self.target.channels + self.rows.phases.quotient(row)
    }

    /// The output of a phase at a column, in channel 0; `None` if it is cropped away.
    #[inline(always)]
    pub fn output(&self, column: u32, phase: u32) -> Option<Point> {
        let (Site { image, at, exists }, Target { size, steps, .. }) =
            ((self.site)(column), self.target);
        let (down, across) = self.rows.phases_across.div_rem(phase);
        let y = (at[0] * steps[0] + down).wrapping_add_signed(self.rows.first_output[0]);
        let x = (at[1] * steps[1] + across).wrapping_add_signed(self.rows.first_output[1]);
        let inside = exists & (y < size[0]) & (x < size[1]);
        inside.then_some(Point { image: image.into(), channel: 0, y: y.into(), x: x.into() })
    }

    /// Any phases, strides and alignment: a thread `write`s one phase of a column at a time.
    #[inline(always)]
    pub fn write_by_phase(&self, piece: &Piece, write: impl Fn(Portion<T, Images<T>>)) {
        let (phases, [top, left]) = (&self.rows.phases, piece.corner);
        let Some(duty) = Duty::in_piece(piece, phases) else { return };
        let (_, phase) = phases.div_rem(self.first_row + top + duty.row);
        let mut column = duty.column;
        while column < piece.shape[1] {
            if let Some(point) = self.output(left + column, phase) {
                let route = ImageRoute::across_channels(point, self.channel(top + duty.row), 1);
                let walk = [[duty.row, column], [phases.get(), 0]];
                write(piece.portion(self, walk, duty.channels, route));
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

impl<T: Float, S: Fn(u32) -> Site> Placement for BandPlacement<'_, T, S> {
    type Element = T;
    type View = Images<T>;

    #[inline(always)]
    fn epilogue(&self) -> Epilogue<Images<T>> {
        self.target.output.epilogue()
    }

    /// Columns are cropped one by one, as they are written.
    #[inline(always)]
    fn left(&self, [row, _]: [u32; 2]) -> [u32; 2] {
        [self.rows.count.saturating_sub(self.first_row + row), u32::MAX]
    }

    #[inline(always)]
    fn channel(&self, row: u32) -> u32 {
        self.channel_of_band_row(self.first_row + row)
    }

    #[inline(always)]
    fn write(&self, piece: &Piece) {
        match self.in_quads {
            true => self.write_by_quad(piece),
            false => self.write_by_phase(piece, Portion::write_vectors),
        }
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
