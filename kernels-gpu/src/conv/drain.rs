//! The GEMM's epilogue: sums pass through shared memory, to leave it in the output's order.
//!
//! Neighbouring threads take the phases of a column and then the next column, which are neighbours
//! in a row of the output, at any stride and alignment. Where the columns themselves are aligned
//! neighbours, a thread takes four. Each thread walks the channels. The sums already hold their bias.

use warpsmith_device::{Float, Shared, opaque, rolled};

use super::output::{Cursor, Output};
use super::product::{Band, Product, Tile};
use super::view::{ALL, Point, Run};

/// Rows are padded, so that those of a tensor-core fragment fall into different banks.
const fn pitch(columns: u32) -> u32 {
    columns.next_multiple_of(32) + 8
}

/// The shared memory of a [`Patch`].
#[inline(always)]
pub(super) const fn patch_bytes(rows: u32, columns: u32) -> u32 {
    rows * pitch(columns) * size_of::<f32>() as u32
}

/// `ROWS` by `COLUMNS` sums in shared memory, which `TEAM` threads write out.
#[derive(Clone, Copy)]
pub(super) struct Patch<const ROWS: u32, const COLUMNS: u32, const TEAM: u32>(pub Shared<f32>);

impl<const ROWS: u32, const COLUMNS: u32, const TEAM: u32> Patch<ROWS, COLUMNS, TEAM> {
    const PITCH: u32 = pitch(COLUMNS);
    /// Threads along a row, when each takes four columns.
    const QUADS: u32 = COLUMNS.next_power_of_two() / 4;

    #[inline(always)]
    pub fn at(self, row: u32, column: u32) -> Shared<f32> {
        self.0.add(row * Self::PITCH + column)
    }

    /// Writes the patch, whose corner is at `row` and `column` of the tile. This thread is `member`
    /// of the team, which `sync` waits for.
    #[inline(always)]
    pub fn drain<T: Float>(
        self,
        p: &Product<T>,
        band: &Band,
        tile: &Tile,
        [row, column]: [u32; 2],
        member: u32,
        sync: impl Fn(),
    ) {
        let first_row = tile.first_row + row;
        let rows = band.rows.saturating_sub(first_row).min(ROWS);
        let channel_of = |row: u32| tile.group * p.outputs + band.phases.quotient(first_row + row);
        sync();
        if p.output.has_activation() {
            self.activate(&p.output, rows, channel_of, member);
            sync();
        }

        if p.in_quads {
            return self.write_quads(
                p,
                band,
                [channel_of(0), tile.first_column + column],
                rows,
                member,
            );
        }

        // A crew has a thread for each phase in the patch. Crews share the columns, and if there
        // are more crews than columns, the channels too.
        let phases = band.phases.get();
        let (crews, (crew, own_row)) = match phases <= ROWS {
            true => (band.phases.quotient(TEAM), band.phases.div_rem(member)),
            false => (TEAM / ROWS, (member / ROWS, member % ROWS)),
        };
        let (column_step, halvings) = (crews.min(COLUMNS), (crews / COLUMNS).max(1).ilog2());
        let share = (band.phases.quotient(rows + phases - 1) + (1 << halvings) - 1) >> halvings;
        let own_row = own_row + crew / COLUMNS * share * phases;
        if crew >= column_step << halvings || own_row >= rows {
            return;
        }
        let channels = band.phases.quotient(rows - own_row + phases - 1).min(share);
        let (_, phase) = band.phases.div_rem(first_row + own_row);

        let mut own_column = crew % COLUMNS;
        while own_column < COLUMNS {
            let (image, at) = p.lattice.locate(tile.first_column + column + own_column);
            if let Some(point) = p.output_at(band, image, at, phase) {
                let point = Point { channel: channel_of(own_row), ..point };
                let cursor = p.output.cursor(
                    #[inline(always)]
                    |images| Run::new(images.at(point), images.strides[1]),
                );
                Column {
                    from: self.at(own_row, own_column),
                    step: phases * Self::PITCH,
                    cursor,
                    left: channels,
                }
                .write(&p.output);
            }
            own_column += column_step;
        }
    }

    /// Writes `rows` rows, which start at this channel and column of the product.
    #[inline(always)]
    fn write_quads<T: Float>(
        self,
        p: &Product<T>,
        band: &Band,
        [channel, column]: [u32; 2],
        rows: u32,
        member: u32,
    ) {
        let (crews, own_row) = (TEAM / Self::QUADS, member / Self::QUADS);
        let own_column = member % Self::QUADS * 4;
        let (image, at) = p.lattice.locate(column + own_column);
        let Some(point) = p.output_at(band, image, at, 0).filter(|_| own_column < COLUMNS) else {
            return;
        };
        let point = Point { channel: channel + own_row, ..point };
        let cursor = p.output.cursor(
            #[inline(always)]
            |images| Run::new(images.at(point), images.strides[1] * u64::from(crews)),
        );
        let (from, left) = (self.at(own_row, own_column), (rows + crews - 1 - own_row) / crews);
        let mut quads = Column { from, step: crews * Self::PITCH, cursor, left };
        if size_of::<T>() == 2 && ROWS > 8 * crews {
            quads.write_batches::<4, 1, 8>(&p.output);
        }
        quads.write_batches::<4, 1, 4>(&p.output);
        quads.write_batches::<4, 1, 1>(&p.output);
    }

    /// Applies the activation in place, along rows, where Snake's parameters do not change.
    #[inline(always)]
    fn activate<T: Float>(
        self,
        output: &Output<T>,
        rows: u32,
        channel_of: impl Fn(u32) -> u32,
        member: u32,
    ) {
        let in_row = COLUMNS / 8;
        for round in rolled(0..ROWS * in_row / TEAM) {
            let index = round * TEAM + member;
            let (row, column) = (index / in_row, index % in_row * 4);
            if row < rows {
                let halves = [self.at(row, column), self.at(row, column + COLUMNS / 2)];
                let mut values: [f32; 8] =
                    bytemuck::cast([halves[0].load_array::<4>(), halves[1].load_array()]);
                output.activate(channel_of(row), &mut values);
                let [left, right]: [[f32; 4]; 2] = bytemuck::cast(values);
                halves[0].store_array(left);
                halves[1].store_array(right);
            }
        }
    }
}

/// The channels that a thread has yet to write, of one output position or of four neighbours.
struct Column<T> {
    from: Shared<f32>,
    step: u32,
    cursor: Cursor<T>,
    left: u32,
}

impl<T: Float> Column<T> {
    /// In the longest batches that fit: none needs a test, and each waits for its loads only once.
    #[inline(always)]
    fn write(mut self, output: &Output<T>) {
        if output.takes_vectors(&self.cursor) {
            self.cursor = self.cursor.by(16);
            self.write_batches::<16, 16, 1>(output);
            self.cursor = self.cursor.by(1);
        }
        self.write_batches::<1, 1, 16>(output);
        if self.left > 0 {
            self.write_batches::<1, 1, 4>(output);
            self.write_batches::<1, 1, 1>(output);
        }
    }

    /// Writes `N` vectors at a time, while so many are left. A vector has `WIDTH` results: as many
    /// `CHANNELS` of one position, or else neighbouring positions of one channel.
    #[inline(always)]
    fn write_batches<const WIDTH: usize, const CHANNELS: usize, const N: usize>(
        &mut self,
        output: &Output<T>,
    ) {
        let batch = (CHANNELS * N) as u32;
        while self.left >= batch {
            let (mut sums, step) = ([[0.0; WIDTH]; N], opaque(self.step));
            for vector in &mut sums {
                for channel in 0..CHANNELS {
                    match CHANNELS {
                        1 => *vector = self.from.load_array(),
                        _ => vector[channel] = self.from.load(),
                    }
                    self.from = self.from.add(step);
                }
            }
            let results = output.finish(&mut self.cursor, ALL, sums);
            self.cursor.y.store(ALL, results);
            self.left = opaque(self.left - batch);
        }
    }
}
