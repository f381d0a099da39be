//! Which thread of a warpgroup writes which results of a staged piece, for each [`Exit`].

use warpsmith_device::{Float, Shared, opaque, rolled, thread, warp, wgmma};
use warpsmith_tile::{PaddedTile, from_word};

use super::{BLOCK_ROWS, Exit, Params};
use crate::conv::input::Site;
use crate::conv::{Images, Rows};
use crate::gemm::epilogue::{View, add};
use crate::math::{Activation, in_groups};

/// The columns of a piece.
pub(super) const PIECE: u32 = 64;
/// Each staged row starts with so many columns of the previous piece, for the quads that lie in both.
pub(super) const TAIL: usize = 8;
/// The values between the staged rows.
pub(super) const ROW_PITCH: u32 = TAIL as u32 + PIECE;
/// [`Exit::ChannelQuads`] stages columns, so many values apart.
pub(super) const COLUMN_PITCH: u32 = BLOCK_ROWS + 4;

/// A thread's quads of a piece, and the singles that it has in registers.
const BATCH: usize = 8;

/// A thread that writes the pieces of a tile.
pub(super) struct Writer<'a, T> {
    p: &'a Params<T>,
    rows: Rows,
    group: u32,
    /// The first row and the first point of the warpgroup's sums.
    corner: [u32; 2],
    /// Their rows that hold results.
    height: u32,
    member: u32,
    quads: Quads,
}

/// A thread's quads, which are the same in every piece.
#[derive(Clone, Copy)]
struct Quads {
    /// The values of the first in shared memory. The next lie 8 rows, or 8 columns, further.
    from: [Shared<f32>; 4],
    /// Whether they are aligned neighbours there too.
    are_whole: bool,
    /// The column and the phase whose place in the output the thread finds.
    column: u32,
    phase: u32,
    /// How far its first lies from such a place.
    offset: u32,
    /// A bit for each whose rows exist.
    wanted: u32,
}

impl Quads {
    const NONE: Self = Quads {
        from: [Shared::from_address(0); 4],
        are_whole: false,
        column: 0,
        phase: 0,
        offset: 0,
        wanted: 0,
    };

    #[inline(always)]
    fn load(&self, pitch: u32) -> [[f32; 4]; BATCH] {
        let (mut values, at) =
            ([[0.0; 4]; BATCH], |i: usize, k: usize| self.from[k].add(i as u32 * 8 * pitch));
        if self.are_whole {
            (0..BATCH).for_each(|i| values[i] = at(i, 0).load_array());
        } else {
            (0..4 * BATCH).for_each(|j| values[j / 4][j % 4] = at(j / 4, j % 4).load());
        }
        values
    }
}

impl<'a, T: Float> Writer<'a, T> {
    /// The pieces will be staged in the one way or the other, as the exit wants.
    #[inline(always)]
    pub fn new(
        p: &'a Params<T>,
        rows: Rows,
        group: u32,
        corner: [u32; 2],
        [by_rows, by_columns]: [PaddedTile; 2],
    ) -> Self {
        let (height, member) = (
            (rows.count - corner[0]).min(BLOCK_ROWS),
            opaque(thread::thread_idx()) % wgmma::THREADS,
        );
        let writer = Writer { p, rows, group, corner, height, member, quads: Quads::NONE };
        let quads = match p.exit {
            Exit::RowQuads => writer.row_quads(&by_rows),
            Exit::ChannelQuads => writer.channel_quads(&by_columns),
            Exit::Singles => Quads::NONE,
        };
        Writer { quads, ..writer }
    }

    /// A *line* is the rows that hold the phases across. A thread takes one quad of every line that starts 8
    /// rows after its last. Where the output is cropped, the quads start up to 3 outputs before the piece.
    #[inline(always)]
    fn row_quads(&self, staged: &PaddedTile) -> Quads {
        let Rows { phases, phases_across, first_output, .. } = &self.rows;
        let (across, shift) = (phases_across.get(), phases_across.get().trailing_zeros());
        let row = self.member / (PIECE / 4) & !(across - 1);
        let start = 4 * (self.member & (PIECE / 4 * across - 1)) as i32 - (first_output[1] & 3);
        let place =
            |k: i32| [row + ((start + k) as u32 & (across - 1)), ((start + k) >> shift) as u32];
        let from = |k: i32| staged.at([place(k)[0], 0]).add(place(k)[1]);
        Quads {
            from: [from(0), from(1), from(2), from(3)],
            are_whole: across == 1,
            column: place(0)[1],
            phase: place(0)[0] & (phases.get() - 1),
            offset: self.p.target.output.y.offset([0, self.channel(row), 0, 0]),
            wanted: (1 << ((self.height + 7 - row) / 8)) - 1,
        }
    }

    /// Sixteen threads share a column, and each takes four channels of one phase. Their next column is 8
    /// further, and one of them finds the place of each.
    #[inline(always)]
    fn channel_quads(&self, staged: &PaddedTile) -> Quads {
        let (phases, column) = (self.rows.phases.get(), self.member / 16);
        let (phase, row) = (
            self.channel_phase(),
            4 * phases * (self.member & ((16 >> phases.trailing_zeros()) - 1)),
        );
        let (down, across) = self.rows.phases_across.div_rem(phase);
        let from = |k: u32| staged.at([column, row + phase + k * phases]);
        Quads {
            from: [from(0), from(1), from(2), from(3)],
            are_whole: phases == 1,
            column: column + self.member % 8 * 8,
            phase: 0,
            offset: self.p.target.output.y.offset([0, self.channel(row), down, across]),
            wanted: if row < self.height { u32::MAX } else { 0 },
        }
    }

    #[inline(always)]
    fn channel_phase(&self) -> u32 {
        self.member % 16 * self.rows.phases.get() / 16
    }

    /// Writes the piece from column `left` on, which is staged `by_rows` if its exit wants that.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub fn write(&self, left: u32, by_rows: &PaddedTile) {
        if self.p.exit == Exit::Singles {
            return self.write_singles(left, by_rows);
        }
        let values = if self.p.exit == Exit::RowQuads {
            self.quads.load(ROW_PITCH)
        } else {
            self.quads.load(COLUMN_PITCH)
        };
        let (to, wanted) = self.places(left);
        self.finish(values, wanted & self.quads.wanted, |_| to);
    }

    /// The offsets of the thread's quads in the output, and a bit for each that is not cropped away.
    #[inline(always)]
    fn places(&self, left: u32) -> ([u32; BATCH], u32) {
        let (target, site) = (&self.p.target, self.site(left.wrapping_add(self.quads.column)));
        let ([y, x], exists) = target.position(&self.rows, &site, self.quads.phase);
        let found = target.output.y.offset([site.image, 0, y, x]);
        if self.p.exit == Exit::RowQuads {
            let step = target.output.y.offset([0, self.rows.phases.quotient(8), 0, 0]);
            return (
                spaced(found.wrapping_add(self.quads.offset), step),
                if exists { u32::MAX } else { 0 },
            );
        }
        let (finder, mut to) = (self.member & 16, [0; BATCH]);
        (0..BATCH).for_each(|i| {
            to[i] = warp::shuffle(found, finder + i as u32).wrapping_add(self.quads.offset)
        });
        if self.quads.are_whole {
            return (to, warp::ballot(exists) >> finder);
        }
        let inside = if site.exists {
            within(y, target.size[0]) << 16 | within(x, target.size[1])
        } else {
            0
        };
        let (down, across) = self.rows.phases_across.div_rem(self.channel_phase());
        let is_inside =
            |i: u32| (1 << (16 + down) | 1 << across) & !warp::shuffle(inside, finder + i) == 0;
        (to, (0..BATCH as u32).fold(0, |wanted, i| wanted | u32::from(is_inside(i)) << i))
    }

    /// The site of one of the warpgroup's columns, which exists only if its outputs are that warpgroup's.
    #[inline(always)]
    fn site(&self, column: u32) -> Site {
        let (site, is_own) = self.p.strips.locate(self.corner[1] + column.min(self.p.advance));
        Site { exists: site.exists & is_own & (column < self.p.advance), ..site }
    }

    #[inline(always)]
    fn channel(&self, row: u32) -> u32 {
        self.p.target.channel(&self.rows, self.group, self.corner[0] + row)
    }

    /// Neighbouring threads take the phases of a column, and then those of the next, and each walks down the
    /// channels. With one phase, two threads share a column.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn write_singles(&self, left: u32, staged: &PaddedTile) {
        let (phases, target) = (&self.rows.phases, &self.p.target);
        let (row_step, channel_step) = if phases.get() == 1 { (2, 2) } else { (phases.get(), 1) };
        for round in rolled(0..row_step.div_ceil(2)) {
            let seat = round * wgmma::THREADS + opaque(self.member);
            let (column, mut row) =
                if phases.get() == 1 { (seat % PIECE, seat / PIECE) } else { phases.div_rem(seat) };
            let site = self.site(left + column);
            let ([y, x], exists) =
                target.position(&self.rows, &site, phases.div_rem(self.corner[0] + row).1);
            let (end, mut channel) =
                (if exists & (column < PIECE) { self.height } else { 0 }, self.channel(row));
            while row < end {
                let (count, mut values) = (
                    phases.quotient(end - row + row_step - 1) >> (channel_step - 1),
                    [[0.0]; BATCH],
                );
                for i in 0..BATCH as u32 {
                    values[i as usize] = [staged
                        .at([row, column])
                        .add(i.min(count - 1) * staged.distance([row_step, 0]))
                        .load()];
                }
                self.finish(values, (1 << count.min(BATCH as u32)) - 1, |tensor| {
                    spaced(
                        tensor.offset([site.image, channel, y, x]),
                        tensor.offset([0, channel_step, 0, 0]),
                    )
                });
                (row, channel) =
                    (row + BATCH as u32 * row_step, channel + BATCH as u32 * channel_step);
            }
            warp::sync();
        }
    }

    /// Does what is left to the activated values whose bits are `wanted`, and writes them at their `offsets`.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn finish<const WIDTH: usize>(
        &self,
        mut values: [[f32; WIDTH]; BATCH],
        wanted: u32,
        offsets: impl Fn(&Images<T>) -> [u32; BATCH],
    ) {
        let (output, is_wanted) = (&self.p.target.output, |i: usize| opaque(wanted) & 1 << i);
        if output.residuals[0].is_present()
            | (output.scale != 1.0)
            | !matches!(output.then, Activation::Identity)
        {
            for residual in &output.residuals {
                if residual.is_present() {
                    let (at, mut added) = (offsets(residual), [[0.0; WIDTH]; BATCH]);
                    let (mut words, mut vectors) = ([0; BATCH], [[T::default(); WIDTH]; BATCH]);
                    for i in 0..BATCH {
                        match WIDTH {
                            1 => words[i] = residual.first.add(at[i]).load_word_if(is_wanted(i)),
                            _ => {
                                vectors[i] = residual.first.add(at[i]).cast().load_if(is_wanted(i))
                            }
                        }
                    }
                    for i in 0..BATCH {
                        added[i] = T::widen(if WIDTH == 1 {
                            [from_word(words[i]); WIDTH]
                        } else {
                            vectors[i]
                        });
                    }
                    add(&mut values, &added);
                }
            }
            output.epilogue().scale_and_rectify(&mut values);
            if WIDTH == 1 && !output.then.is_short() {
                let singles =
                    values.as_flattened_mut().first_chunk_mut().expect("there is a batch");
                in_groups::<1, BATCH>(
                    singles,
                    #[inline(always)]
                    |one| output.then.apply(one),
                );
            }
        }
        let at = offsets(&output.y);
        for i in 0..BATCH {
            output.y.first.add(at[i]).cast().store_if(is_wanted(i), T::narrow(values[i]));
        }
    }
}

#[inline(always)]
fn spaced(first: u32, step: u32) -> [u32; BATCH] {
    let mut offsets = [0; BATCH];
    (0..BATCH).for_each(|i| offsets[i] = step.wrapping_mul(i as u32).wrapping_add(first));
    offsets
}

/// A bit for each of 16 positions from `first` on, which may be negative, that lies in `0..size`.
#[inline(always)]
fn within(first: u32, size: u32) -> u32 {
    let below = |end: u32| (1u32 << (end.wrapping_sub(first) as i32).max(0).min(16)) - 1;
    below(size) & !below(0)
}
