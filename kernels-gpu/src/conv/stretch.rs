//! Hopper's epilogue for a tile that is one contiguous stretch of each output channel.
//!
//! The rounded results are laid out in shared memory as they will be in the tensor, down to their
//! alignment. The copy engine then writes them while the next tile is multiplied.

use warpsmith_device::{Float, Global, Shared, opaque, tma, warp};

use super::hopper::{CONSUMER_THREADS, ROWS};
use super::product::{Band, Product, Tile};
use super::view::Point;

/// Results in the 16 bytes that a bulk copy is aligned to. Only halves fit in shared memory.
const VECTOR: u32 = 8;

/// The shared memory of a [`Stretch`].
pub(super) const fn bytes(columns: usize) -> u32 {
    ROWS * (columns as u32 + VECTOR) * 2
}

/// Where a tile of `COLUMNS` goes, and its place in shared memory.
pub(super) struct Stretch<T, const COLUMNS: usize> {
    /// The first result of the first channel.
    first: Global<T>,
    memory: Shared<T>,
}

impl<T: Float, const COLUMNS: usize> Stretch<T, COLUMNS> {
    /// Results for each phase of a channel, with room to shift them that also spreads the banks.
    const PITCH: u32 = COLUMNS as u32 + VECTOR;

    /// `None` unless the tile is part of one row or some whole rows, and only needs its bias.
    #[inline(always)]
    pub fn of(p: &Product<T>, band: &Band, tile: &Tile, memory: Shared<T>) -> Option<Self> {
        let (output, [_, _, by_y, by_x]) = (&p.output, p.output.y.strides);
        let (phases, across) = (band.phases.get(), band.phases_across.get());
        let dense = (by_x == 1)
            & (across == p.output_steps[1])
            & phases.is_power_of_two()
            & (phases <= ROWS);
        if size_of::<T>() != 2 || !(output.is_plain() & dense) {
            return None;
        }
        let (image, start) = p.lattice.locate(tile.first_column);
        let (last_image, end) = p.lattice.locate(tile.first_column + COLUMNS as u32 - 1);
        let (first, last) =
            (p.output_at(band, image, start, 0)?, p.output_at(band, last_image, end, phases - 1)?);

        let (points, width) = (p.lattice.width.get(), p.output_size[1]);
        let whole_rows = (first.x == 0)
            & (last.x + 1 == u64::from(width))
            & (by_y == u64::from(width))
            & (points * across == width)
            & points.is_multiple_of(8)
            & (phases == across * p.output_steps[0]);
        let channel = tile.group * p.outputs + band.phases.quotient(tile.first_row);
        let first_result = output.y.at(Point { channel, ..first });
        ((image == last_image) & ((first.y == last.y) | whole_rows))
            .then_some(Self { first: first_result, memory })
    }

    /// A channel of the tile in the tensor and in shared memory.
    #[inline(always)]
    fn channel(&self, p: &Product<T>, band: &Band, channel: u32) -> (Global<T>, Shared<T>) {
        let to = self.first.add(u64::from(channel).wrapping_mul(p.output.y.strides[1]));
        let misalignment = to.address() as u32 / 2 % VECTOR;
        (to, self.memory.add(channel * band.phases.get() * Self::PITCH + misalignment))
    }

    /// Rounds a thread's fragments, which start at this row and column, into shared memory.
    #[inline(always)]
    pub fn stage(
        &self,
        p: &Product<T>,
        band: &Band,
        [row, column]: [u32; 2],
        bias: [f32; 2],
        fragments: &[[f32; 4]],
    ) {
        let across = band.phases_across.get();
        let output_row = p.lattice.width.get() * across;
        let place = |row: u32| {
            let (channel, phase) = band.phases.div_rem(row);
            let (down, phase) = band.phases_across.div_rem(phase);
            self.channel(p, band, channel).1.add(down * output_row + phase + column * across)
        };
        // Each row of the lattice skips the output rows of its other phases.
        let skipped = (band.phases.get() - across) * p.lattice.width.get();
        let (points, mut x, mut places) =
            (opaque(p.lattice.width.get()), 0, [place(row), place(row + 8)]);
        for i in 0..COLUMNS / 8 {
            for half in 0..2 {
                let [left, right] = T::narrow([
                    fragments[i][2 * half] + bias[half],
                    fragments[i][2 * half + 1] + bias[half],
                ]);
                places[half].store(left);
                places[half].add(across).store(right);
            }
            x = if x + 8 == points { 0 } else { x + 8 };
            let step = 8 * across + if x == 0 { skipped } else { 0 };
            places = [places[0].add(step), places[1].add(step)];
        }
        tma::fence_shared();
    }

    /// Starts writing what every consumer has staged. This thread is `member` of them.
    #[inline(always)]
    pub fn send(&self, p: &Product<T>, band: &Band, tile: &Tile, member: u32) {
        let channels = band.phases.quotient((band.rows - tile.first_row).min(ROWS));
        let results = COLUMNS as u32 * band.phases.get();
        // A channel that starts between two vectors has one vector's worth of results at its ends.
        let head = |to: Global<T>| (to.address() as u32 / 2).wrapping_neg() % VECTOR;

        // Copies start one after another within a warp, so the warps take turns.
        let channel = member % warp::SIZE * (CONSUMER_THREADS / warp::SIZE) + member / warp::SIZE;
        if channel < channels {
            let (to, from) = self.channel(p, band, channel);
            let body = results - if head(to) == 0 { 0 } else { VECTOR };
            tma::store_bytes(to.add(head(to)).cast(), from.add(head(to)).cast(), body * 2);
            tma::commit_stores();
        }
        let (mut channel, end) = (member / VECTOR, member % VECTOR);
        while channel < channels {
            let (to, from) = self.channel(p, band, channel);
            if head(to) != 0 {
                let index = if end < head(to) { end } else { results - VECTOR + end };
                to.add(index).store(from.add(index).load());
            }
            channel += CONSUMER_THREADS / VECTOR;
        }
    }
}
