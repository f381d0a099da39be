//! The GEMM's epilogue: sums pass through shared memory, to leave it in the output's order.
//!
//! Neighbouring threads take the phases of a column and then the next column, which are neighbours
//! in a row of the output, at any stride and alignment. Each thread walks the channels.

use warpsmith_device::{Float, Shared};

use super::output::Along;
use super::product::{Band, Product, Tile};
use super::view::Point;

/// Channels that a thread finishes at once.
const BATCH: u32 = 8;

/// `ROWS` by `COLUMNS` sums in shared memory, which `TEAM` threads write out.
#[derive(Clone, Copy)]
pub(super) struct Patch<const ROWS: u32, const COLUMNS: u32, const TEAM: u32>(pub Shared<f32>);

impl<const ROWS: u32, const COLUMNS: u32, const TEAM: u32> Patch<ROWS, COLUMNS, TEAM> {
    /// Padded, so that the rows of a tensor-core fragment fall into different banks.
    const PITCH: u32 = COLUMNS + 8;
    pub const BYTES: u32 = ROWS * Self::PITCH * 4;

    #[inline(always)]
    pub fn at(self, row: u32, column: u32) -> Shared<f32> {
        self.0.add(row * Self::PITCH + column)
    }

    /// Writes the patch, whose corner is at `row` and `column` of the tile. This thread is
    /// `member` of the team.
    #[inline(always)]
    pub fn drain<T: Float>(
        self,
        p: &Product<T>,
        band: &Band,
        tile: &Tile,
        [row, column]: [u32; 2],
        member: u32,
    ) {
        // A crew has a thread for each phase in the patch. Crews share the columns, and if there
        // are more crews than columns, the channels too.
        let phases = band.phases.get();
        let (crews, (crew, own_row)) = match phases <= ROWS {
            true => (band.phases.quotient(TEAM), band.phases.div_rem(member)),
            false => (TEAM / ROWS, (member / ROWS, member % ROWS)),
        };
        let (column_step, shifts) = (crews.min(COLUMNS), (crews / COLUMNS).max(1));
        let first_row = tile.first_row + row;
        let rows = band.rows.saturating_sub(first_row).min(ROWS);
        if crew >= column_step * shifts || own_row >= rows {
            return;
        }
        let channels = band.phases.quotient(rows - own_row + phases - 1);
        let (first_channel, phase) = band.phases.div_rem(first_row + own_row);
        let first_channel = tile.group * p.outputs + first_channel;
        let (down, across) = band.phases_across.div_rem(phase);

        let mut own_column = crew % COLUMNS;
        while own_column < COLUMNS {
            let (image, [y, x]) = p.lattice.locate(tile.first_column + column + own_column);
            let y = (y * p.output_steps[0] + down).wrapping_add_signed(band.first_output[0]);
            let x = (x * p.output_steps[1] + across).wrapping_add_signed(band.first_output[1]);
            let inside = image < p.lattice.images && y < p.output_size[0] && x < p.output_size[1];
            let mut done = crew / COLUMNS * BATCH;
            while inside && done < channels {
                let mut values = [0.0; BATCH as usize];
                for i in 0..BATCH {
                    if i < channels - done {
                        values[i as usize] =
                            self.at(own_row + (done + i) * phases, own_column).load();
                    }
                }
                let point = Point {
                    image: image.into(),
                    channel: first_channel + done,
                    y: y.into(),
                    x: x.into(),
                };
                p.output.store(point, Along::Channels, channels - done, values);
                done += shifts * BATCH;
            }
            own_column += column_step;
        }
    }
}
