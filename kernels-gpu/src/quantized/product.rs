//! A few rows times quantised weights, which are read once and decoded in registers.

use warpsmith_device::math::fma;
use warpsmith_device::{Shared, thread, warp};

use super::{Blocks, Floats, Format, RUN, THREADS};
use crate::index::Strided;
use crate::math::Activation;

/// The rows of weights that a block of threads multiplies by, two from each of its sources.
pub const LINES: usize = 4;
/// The most rows of activations. With [`LINES`], a sum for each lane of a warp.
pub const MOST_ROWS: usize = 8;

pub(super) const SHARED_BYTES: u32 = THREADS * size_of::<f32>() as u32;

/// The parameters of the product.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct ProductParams {
    /// The activations, in contiguous and aligned rows.
    pub x: Floats,
    /// Their number, at most [`MOST_ROWS`].
    pub rows: u32,
    /// The runs of a row.
    pub runs: u32,
    /// The weights, and those that gate them; with no gate, the same again.
    pub weights: [Blocks; 2],
    /// The rows of each, which are the columns of the result.
    pub columns: u32,
    /// Whether there is a gate.
    pub is_gated: bool,
    /// Multiplies the sums with the first weights.
    pub scale: f32,
    /// Applied after the bias.
    pub activation: Activation,
    /// The output, the bias and the residual.
    pub tensors: [Floats; 3],
    /// An element's offset in each.
    pub offsets: Strided<3>,
}

impl ProductParams {
    /// The column of the result that one of this block's lines belongs to.
    #[inline(always)]
    fn column(&self, line: u32) -> u32 {
        let width = if self.is_gated { LINES / 2 } else { LINES } as u32;
        thread::block_idx_x() * width + line % width
    }

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn finish(&self, row: u32, line: u32, sum: f32, gate: f32) {
        let is_owner = !self.is_gated || line < LINES as u32 / 2;
        if !is_owner || row >= self.rows || self.column(line) >= self.columns {
            return;
        }
        let position = u64::from(row) * u64::from(self.columns) + u64::from(self.column(line));
        let offsets = self.offsets.offsets(position);
        let addend = |i: usize| match self.tensors[i].first.is_null() {
            true => -0.0,
            false => self.tensors[i].load::<1>(offsets[i])[0],
        };
        let mut value = [fma(self.scale, sum, addend(1))];
        self.activation.apply(&mut value);
        let gate = if self.is_gated { gate } else { 1.0 };
        self.tensors[0].store(offsets[0], [fma(value[0], gate, addend(2))]);
    }
}

/// The threads of a block share out the runs of its lines, and then add up their sums.
#[inline(always)]
pub(super) fn thin_product<F: Format>(p: &ProductParams) {
    let mut lines = [p.weights[0]; LINES];
    for line in 0..LINES {
        // Lines past the end repeat the last, which spares the loop a test.
        let row = p.column(line as u32).min(p.columns - 1);
        lines[line] = p.weights[line / 2].skip::<F>(u64::from(row) * u64::from(p.runs / F::RUNS));
    }

    let mut sums = [[0.0; LINES]; MOST_ROWS];
    let mut run = thread::thread_idx();
    while run < p.runs {
        let mut weights = [[0.0; RUN]; LINES];
        for line in 0..LINES {
            weights[line] = lines[line].weights::<F>(run);
        }
        accumulate(p, run, &weights, &mut sums);
        run += THREADS;
    }

    if let Some(sum) = block_totals(&sums, p.rows) {
        let (row, line) = (warp::lane() / LINES as u32, warp::lane() % LINES as u32);
        p.finish(row, line, sum, warp::shuffle_xor(sum, LINES as u32 / 2));
    }
}

#[cfg_attr(target_arch = "nvptx64", inline(always))]
fn accumulate(
    p: &ProductParams,
    run: u32,
    weights: &[[f32; RUN]; LINES],
    sums: &mut [[f32; LINES]; MOST_ROWS],
) {
    for row in 0..MOST_ROWS {
        if (row as u32) < p.rows {
            let x = p.x.load::<RUN>((row as u64 * u64::from(p.runs) + u64::from(run)) * RUN as u64);
            for line in 0..LINES {
                let mut part = 0.0;
                for i in 0..RUN {
                    part = fma(x[i], weights[line][i], part);
                }
                sums[row][line] += part;
            }
        }
    }
}

/// In the first warp, the total over the block of the sum whose row-major place is the lane's.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
fn block_totals(sums: &[[f32; LINES]; MOST_ROWS], rows: u32) -> Option<f32> {
    let mut own = 0.0;
    for row in 0..MOST_ROWS {
        if (row as u32) < rows {
            for line in 0..LINES {
                let mut sum = sums[row][line];
                for step in 0..5 {
                    sum += warp::shuffle_xor(sum, 16 >> step);
                }
                own = if warp::lane() as usize == row * LINES + line { sum } else { own };
            }
        }
    }
    let slot = Shared::<f32>::base().add(thread::thread_idx());
    slot.store(own);
    thread::sync_threads();
    (thread::thread_idx() < 32)
        .then(|| (0..THREADS / 32).map(|warp| slot.add(32 * warp).load()).sum())
}
