//! Results that leave in aligned fours. A thread has 8 quads of each piece.

use warpsmith_device::{Float, Shared, opaque, warp};
use warpsmith_tile::PaddedTile;

use super::writer::{PIECE, Writer};
use crate::conv::Grain;
use crate::conv::places::{BATCH, Places, QUADS, widened};
use crate::gemm::epilogue::{View, add};

/// A thread's quads, which are the same in every piece. Each lies 8 staged rows, or columns, after the last.
pub(super) struct Quads {
    /// The values of the first in shared memory.
    from: [Shared<f32>; 4],
    /// Whether they are aligned neighbours there too.
    are_whole: bool,
    /// The column whose place in the output the thread finds, and the output there at an image's first point.
    column: u32,
    origin: [u32; 2],
    /// How far its first lies from such a place.
    offset: u32,
    /// Along rows, how far the next lies. Along channels, a bit for its phase down, above one for that across.
    spread: u32,
    /// A bit for each whose rows exist.
    wanted: u32,
}

impl Quads {
    const NONE: Self = Quads {
        from: [Shared::from_address(0); 4],
        are_whole: false,
        column: 0,
        origin: [0; 2],
        offset: 0,
        spread: 0,
        wanted: 0,
    };

    #[inline(always)]
    pub fn new<T: Float>(writer: &Writer<T>) -> Self {
        match writer.p.exit {
            Grain::RowQuads => Self::of_rows(writer),
            Grain::ChannelQuads => Self::of_channels(writer),
            Grain::Singles => Self::NONE,
        }
    }

    /// A *line* is the rows that hold the phases across, and a thread takes one quad of several lines. Where
    /// the output is cropped, the quads start up to 3 outputs before the piece.
    #[inline(always)]
    fn of_rows<T: Float>(writer: &Writer<T>) -> Self {
        let ((rows, height), y) = (writer.rows(), &writer.p.target.output.y);
        let (across, shift) = (rows.phases_across.get(), rows.phases_across.get().trailing_zeros());
        let row = (writer.member / (PIECE / 4)) & !(across - 1);
        let start =
            4 * (writer.member & (PIECE / 4 * across - 1)) as i32 - (rows.first_output[1] & 3);
        let (phase, column) =
            (|k: i32| (start + k) as u32 & (across - 1), |k: i32| ((start + k) >> shift) as u32);
        let from = |k: i32| writer.by_rows().at([row + phase(k), 0]).add(column(k));
        let down = (row & (rows.phases.get() - 1)) >> shift;
        Quads {
            from: [from(0), from(1), from(2), from(3)],
            are_whole: across == 1,
            column: column(0),
            origin: [
                down.wrapping_add_signed(rows.first_output[0]),
                phase(0).wrapping_add_signed(rows.first_output[1]),
            ],
            offset: y.offset([0, writer.channel(&rows, row), 0, 0]),
            spread: y.offset([0, rows.phases.quotient(8), 0, 0]),
            wanted: (1 << ((height + 7 - row) / 8)) - 1,
        }
    }

    /// Sixteen threads share their columns, and each takes four channels of one phase. One of them finds the
    /// place of each column.
    #[inline(always)]
    fn of_channels<T: Float>(writer: &Writer<T>) -> Self {
        let ((rows, height), member) = (writer.rows(), writer.member);
        let phases = rows.phases.get();
        let (phase, row) = (member % 16 * phases / 16, 4 * (member * phases % 16));
        let (down, across) = rows.phases_across.div_rem(phase);
        let from = |k: u32| writer.by_columns().at([member / 16, row + phase + k * phases]);
        Quads {
            from: [from(0), from(1), from(2), from(3)],
            are_whole: phases == 1,
            column: member / 16 + member % 8 * 8,
            origin: bytemuck::cast(rows.first_output),
            offset: writer.p.target.output.y.offset([0, writer.channel(&rows, row), down, across]),
            spread: 1 << (16 + down) | 1 << across,
            wanted: if row < height { u32::MAX } else { 0 },
        }
    }

    /// The row and the column of the place that the thread finds in the piece from `left` on, whether its site
    /// exists, and its offset.
    #[inline(always)]
    fn find<T: Float>(&self, writer: &Writer<T>, left: u32) -> ([u32; 2], bool, u32) {
        let (target, site) = (&writer.p.target, writer.site(left.wrapping_add(self.column)));
        let at = |axis: usize| (site.at[axis] * target.steps[axis]).wrapping_add(self.origin[axis]);
        ([at(0), at(1)], site.exists, target.output.y.offset([site.image, 0, at(0), at(1)]))
    }

    /// Writes those of a piece that is staged by rows, and starts at column `left`.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub fn write_rows<T: Float>(&self, writer: &Writer<T>, left: u32) {
        let (([y, x], exists, found), size) = (self.find(writer, left), writer.p.target.size);
        let (first, step, mut offsets) =
            (found.wrapping_add(self.offset), opaque(self.spread), [0; QUADS]);
        (0..QUADS).for_each(|i| offsets[i] = step.wrapping_mul(i as u32).wrapping_add(first));
        let wanted = if exists & (y < size[0]) & (x < size[1]) { self.wanted } else { 0 };
        self.write(writer, &writer.by_rows(), &Places { offsets, wanted });
    }

    /// The same for one that is staged by columns.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub fn write_channels<T: Float>(&self, writer: &Writer<T>, left: u32) {
        let (([y, x], exists, found), size) = (self.find(writer, left), writer.p.target.size);
        let (finder, mut offsets) = (opaque(writer.member) & 16, [0; QUADS]);
        (0..QUADS).for_each(|i| {
            offsets[i] = warp::shuffle(found, finder + i as u32).wrapping_add(self.offset)
        });
        let mut wanted = warp::ballot(exists & (y < size[0]) & (x < size[1])) >> finder;
        if !self.are_whole {
            let phases = if exists { within(y, size[0]) << 16 | within(x, size[1]) } else { 0 };
            let is_inside = |i: u32| self.spread & !warp::shuffle(phases, finder + i) == 0;
            wanted = (0..QUADS as u32).fold(0, |bits, i| bits | u32::from(is_inside(i)) << i);
        }
        self.write(writer, &writer.by_columns(), &Places { offsets, wanted: wanted & self.wanted });
    }

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn write<T: Float>(&self, writer: &Writer<T>, staged: &PaddedTile, places: &Places) {
        let output = &writer.p.target.output;
        // There are registers for all of a residual of halves, so it is waited for once.
        let mut early = [[[T::default(); 4]; BATCH]; QUADS / BATCH];
        if size_of::<T>() == 2 && output.residuals[0].is_present() {
            early = [places.load(&output.residuals[0], 0), places.load(&output.residuals[0], 1)];
        }
        writer.sync();
        for batch in 0..QUADS / BATCH {
            let mut values = self.load(staged, batch);
            if output.has_ending() {
                for which in 0..2 {
                    let residual = &output.residuals[which];
                    if residual.is_present() {
                        let added = if size_of::<T>() == 2 && which == 0 {
                            early[batch]
                        } else {
                            places.load(residual, batch)
                        };
                        add(&mut values, &widened(added));
                    }
                }
                output.epilogue().scale_and_rectify(&mut values);
            }
            places.store(&output.y, batch, &values);
        }
    }

    #[inline(always)]
    fn load(&self, staged: &PaddedTile, batch: usize) -> [[f32; 4]; BATCH] {
        let at = |i: usize, k: usize| {
            self.from[k].add(staged.distance([8 * (batch * BATCH + i) as u32, 0]))
        };
        let mut values = [[0.0; 4]; BATCH];
        if self.are_whole {
            (0..BATCH).for_each(|i| values[i] = at(i, 0).load_array());
        } else {
            (0..4 * BATCH).for_each(|j| values[j / 4][j % 4] = at(j / 4, j % 4).load());
        }
        values
    }
}

/// A bit for each of 16 positions from `first` on, which may be negative, that lies in `0..size`.
#[inline(always)]
fn within(first: u32, size: u32) -> u32 {
    let below = |end: u32| (1u32 << (end.wrapping_sub(first) as i32).clamp(0, 16)) - 1;
    below(size) & !below(0)
}
