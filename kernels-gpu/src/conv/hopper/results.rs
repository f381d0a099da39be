//! How a warpgroup's sums leave: activated in its registers, and then through shared memory, a *piece*
//! of 64 columns at a time, so that neighbouring threads write neighbouring results.

use warpsmith_device::{Float, Shared, opaque, rolled, thread, warp, wgmma};
use warpsmith_tile::{PaddedTile, PerRow, RegisterTile};

use super::params::Item;
use super::{BLOCK_ROWS, Exit, Params};
use crate::conv::Rows;
use crate::conv::input::Site;
use crate::conv::placement::BandPlacement;
use crate::conv::view::Point;
use crate::gemm::epilogue::{Piece, Placement, Writers};
use crate::gemm::hopper::WARPS_IN_GROUP;
use crate::math::{Activation, snake};

const PIECE: u32 = 64;
/// The columns that are activated together.
const PART: usize = 32;
/// Each staged row starts with so many columns of the previous piece, for the quads that lie in both.
const TAIL: u32 = 8;
/// The values between the staged columns of [`Exit::ChannelQuads`].
const COLUMN_PITCH: u32 = BLOCK_ROWS + 4;
/// A thread has 8 quads of a piece, and so many in registers.
const BATCH: usize = 4;

/// The shared memory of one warpgroup.
pub(super) const STAGING_BYTES: u32 = PaddedTile::bytes(BLOCK_ROWS, TAIL + PIECE);

/// A warp's view of its warpgroup's results.
pub(super) struct Results<'a, T> {
    p: &'a Params<T>,
    band: u32,
    group: u32,
    /// Their first row in the band, and their first point.
    corner: [u32; 2],
    warp: u32,
    biases: PerRow<16>,
}

impl<'a, T: Float> Results<'a, T> {
    /// For the sums at a row of the band and a column of the item. Their biases load behind the products.
    #[inline(always)]
    pub fn new(
        p: &'a Params<T>,
        item: &Item,
        band: u32,
        [row, column]: [u32; 2],
        warp: u32,
    ) -> Self {
        let (corner, biases) = ([row, item.first_column + column], PerRow::splat(0.0));
        let results = Results { p, band, group: item.group, corner, warp, biases };
        let biases = results.placement().biases(results.top());
        Results { biases, ..results }
    }

    /// Whoever needs it asks anew, so that nothing that follows from it waits in a register.
    #[inline(always)]
    fn placement(&self) -> BandPlacement<'a, T, impl Fn(u32) -> Site + use<'a, T>> {
        let (p, first) = (self.p, opaque(self.corner[1]));
        BandPlacement {
            target: &p.target,
            rows: p.band(opaque(self.band)).rows,
            group: self.group,
            first_row: opaque(self.corner[0]),
            site: move |column: u32| {
                let (site, is_own) = p.strips.locate(first + column.min(p.advance));
                Site { exists: site.exists & is_own & (column < p.advance), ..site }
            },
            in_quads: false,
        }
    }

    /// This warp's first row among them.
    #[inline(always)]
    fn top(&self) -> u32 {
        self.warp % WARPS_IN_GROUP * 16
    }

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub fn write<const COLUMNS: usize>(
        &self,
        sums: &RegisterTile<16, COLUMNS>,
        staging: Shared<u8>,
    ) {
        let p = self.p;
        let by_rows = PaddedTile::new(staging, TAIL + PIECE).moved([0, TAIL]);
        let by_columns = PaddedTile::new(staging, COLUMN_PITCH);
        let sync = || thread::barrier_sync(3 + self.warp / WARPS_IN_GROUP, wgmma::THREADS);
        let mut tail = RegisterTile::<16, { TAIL as usize }>::ZERO;
        for piece in rolled(0..p.width.div_ceil(PIECE)) {
            sync();
            if p.advance < p.width {
                tail.store_padded(&PaddedTile::new(staging, TAIL + PIECE).moved([self.top(), 0]));
            }
            for half in rolled(0..PIECE / PART as u32) {
                let (part, left) = (self.activated(sums, 2 * piece + half), half * PART as u32);
                match p.exit {
                    Exit::ChannelQuads => {
                        part.store_padded_transposed(&by_columns.moved([left, self.top()]))
                    }
                    _ => part.store_padded(&by_rows.moved([self.top(), left])),
                }
                tail = part.part_from([0, PART - TAIL as usize]);
            }
            sync();
            let writers = Writers {
                member: opaque(thread::thread_idx()) % wgmma::THREADS,
                threads: wgmma::THREADS,
            };
            let placement = self.placement();
            let (corner, rows) = ([0, piece * PIECE], placement.left([0, 0])[0].min(BLOCK_ROWS));
            let piece = Piece { sums: by_rows, corner, shape: [BLOCK_ROWS, PIECE], rows, writers };
            match p.exit {
                Exit::RowQuads => self.write_row_quads(&placement, &piece),
                Exit::ChannelQuads => {
                    self.write_channel_quads(&placement, &Piece { sums: by_columns, ..piece })
                }
                Exit::Singles => {
                    placement.write_by_phase(&piece, |portion| portion.write_any::<8>())
                }
            }
            warp::sync();
        }
    }

    /// One of the parts of the sums, after its bias, activation and Snake.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn activated<const COLUMNS: usize>(
        &self,
        sums: &RegisterTile<16, COLUMNS>,
        number: u32,
    ) -> RegisterTile<16, PART> {
        // Otherwise every part would get its bias before the loop, in registers of its own.
        let pinned = |value: f32| f32::from_bits(opaque(value.to_bits()));
        let biases = self.biases.map(pinned);
        let biased = |number: usize| {
            let mut part = sums.part_from([0, number * PART % COLUMNS]);
            part.map_rows(&biases, |sum, bias| pinned(sum + bias));
            part
        };
        // Registers cannot be indexed at run time, and a `match` becomes one jump.
        let mut part = match number {
            0 => biased(0),
            1 => biased(1),
            2 => biased(2),
            3 => biased(3),
            4 => biased(4),
            _ => biased(5),
        };
        let output = &self.p.target.output;
        if !matches!(output.activation, Activation::Identity) {
            part.map_batches::<{ PART / 2 }>(
                #[inline(always)]
                |batch| output.activation.apply_many(batch),
            );
        }
        if output.snake.is_present() {
            let (placement, [alpha, inv_beta]) = (self.placement(), output.snake.per_channel());
            let parameters = [
                placement.parameters(&alpha, self.top()),
                placement.parameters(&inv_beta, self.top()),
            ];
            part.map_rows_by_two(&parameters, snake);
        }
        part
    }

    /// A *line* is the rows that hold the phases across. A thread takes one quad of every line that starts 8
    /// rows after its last. Where the output is cropped, the quads start up to 3 outputs before the piece.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn write_row_quads(&self, placement: &BandPlacement<T, impl Fn(u32) -> Site>, piece: &Piece) {
        let Rows { phases, phases_across, first_output, .. } = &placement.rows;
        let (across, member) = (phases_across.get(), piece.writers.member);
        let row = member / (PIECE / 4) & !(across - 1);
        let start = 4 * (member & (PIECE / 4 * across - 1)) as i32 - (first_output[1] & 3);
        let place = |k: i32| {
            [
                row + ((start + k) as u32 & (across - 1)),
                ((start + k) >> across.trailing_zeros()) as u32,
            ]
        };
        let at = |k: i32| piece.sums.at([place(k)[0], 0]).add(place(k)[1]);
        let (from, [own_row, column]) = ([at(0), at(1), at(2), at(3)], place(0));
        let point =
            placement.output(piece.corner[1].wrapping_add(column), own_row & (phases.get() - 1));
        let first =
            point.map(|point| self.offset(Point { channel: placement.channel(row), ..point }));
        let step = self.offset(Point { image: 0, channel: phases.quotient(8), y: 0, x: 0 });
        for batch in rolled(0..piece.rows.div_ceil(8 * BATCH as u32)) {
            let (mut offsets, mut values) = ([None; BATCH], [[0.0; 4]; BATCH]);
            let line = |i: usize| batch * BATCH as u32 + i as u32;
            let below = |i: usize| piece.sums.distance([8 * line(i), 0]);
            for i in 0..BATCH {
                let exists = row + 8 * line(i) < piece.rows;
                offsets[i] = first
                    .map(|first| first.wrapping_add(line(i).wrapping_mul(step)))
                    .filter(|_| exists);
            }
            if across == 1 {
                (0..BATCH).for_each(|i| values[i] = from[0].add(below(i)).load_array());
            } else {
                (0..4 * BATCH)
                    .for_each(|j| values[j / 4][j % 4] = from[j % 4].add(below(j / 4)).load());
            }
            self.p.target.output.write_quads(offsets, values);
        }
    }

    /// Sixteen threads share a column, and each takes four channels of one phase.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn write_channel_quads(
        &self,
        placement: &BandPlacement<T, impl Fn(u32) -> Site>,
        piece: &Piece,
    ) {
        let (phases, member) = (placement.rows.phases.get(), piece.writers.member);
        let quads = 16 >> phases.trailing_zeros();
        let (phase, row) =
            (member % 16 >> (4 - phases.trailing_zeros()), 4 * phases * (member & (quads - 1)));
        let channel = placement.channel(row);
        for batch in rolled(0..8 / BATCH as u32) {
            let (mut offsets, mut values) = ([None; BATCH], [[0.0; 4]; BATCH]);
            let column = |i: usize| member / 16 + 8 * (batch * BATCH as u32 + i as u32);
            let from = |i: usize| piece.sums.at([column(i), row + phase]);
            if phases == 1 {
                (0..BATCH).for_each(|i| values[i] = from(i).load_array());
            } else {
                (0..4 * BATCH).for_each(|j| {
                    values[j / 4][j % 4] = from(j / 4).add(j as u32 % 4 * phases).load()
                });
            }
            for i in 0..BATCH {
                let point = placement
                    .output(piece.corner[1] + column(i), phase)
                    .filter(|_| row < piece.rows);
                offsets[i] = point.map(|point| self.offset(Point { channel, ..point }));
            }
            self.p.target.output.write_quads(offsets, values);
        }
    }

    #[inline(always)]
    fn offset(&self, Point { image, channel, y, x }: Point) -> u32 {
        let (at, strides) =
            ([image as u32, channel, y as u32, x as u32], &self.p.target.output.y.strides);
        (0..4).fold(0u32, |offset, axis| {
            offset.wrapping_add(at[axis].wrapping_mul(strides[axis] as u32))
        })
    }
}
