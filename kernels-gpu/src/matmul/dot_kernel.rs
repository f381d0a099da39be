//! Matmul as separate dot products, for a vector operand or a tiny problem.
//!
//! Nothing is staged: each element of the rhs is used once, so the only aim is to keep loads in
//! flight. It takes any strides, and multiplies in f32.

use warpsmith_device::math::fma;
use warpsmith_device::{Float, Shared, bf16, f16, grid, kernel, thread};
use warpsmith_tile::from_word;

use super::Params;
use super::destination::MatrixRoute;

const THREADS: u32 = 256;
/// Elements of each operand that a thread loads in a step.
const LOADS: u32 = 8;

/// One row by `N` columns, each shared among `256 / N` threads. With 8 columns a warp's threads go
/// along K, and with 32 along the columns.
#[kernel(
    threads = THREADS,
    min_blocks = 4,
    shared = 4 * THREADS,
    tiers = [Sm75, Sm90a],
    for T in [f32, f16, bf16],
    for N in [8, 32],
)]
pub fn dot<T: Float, const N: u32>(p: &Params<T>) {
    grid::release_next();
    let (work, thread, parts) =
        (p.schedule.work(thread::block_idx_x(), 1, N), thread::thread_idx(), THREADS / N);
    let (column, part) =
        if N < 32 { (thread / parts, thread % parts) } else { (thread % N, thread / N) };
    let k = work.first_step * LOADS * parts + part;
    let mut lhs = p.lhs.at(work.batch, work.row, k);
    let mut rhs = p.rhs.at(work.batch, work.column + column, k);
    let mut left =
        if work.column + column < p.output.columns { p.depth as i32 - k as i32 } else { 0 };
    grid::wait_for_previous();

    let mut sum = 0.0;
    for _ in 0..work.steps {
        let mut words = [[0; 2]; LOADS as usize];
        for pair in &mut words {
            *pair = [lhs.load_word_if(left > 0), rhs.load_word_if(left > 0)];
            (lhs, rhs) = (lhs.add(p.lhs.step(0, parts)), rhs.add(p.rhs.step(0, parts)));
            left -= parts as i32;
        }
        for &[a, b] in &words {
            sum = fma(from_word::<T>(a).to_f32(), from_word::<T>(b).to_f32(), sum);
        }
    }

    let sums = Shared::<f32>::base();
    sums.add(part * N + column).store(sum);
    thread::sync_threads();
    if thread < N && work.column + thread < p.output.columns {
        let mut totals = [0.0; 4];
        for part in 0..parts {
            totals[part as usize % 4] += sums.add(part * N + thread).load();
        }
        let total = (totals[0] + totals[1]) + (totals[2] + totals[3]);
        let first = [work.row, work.column + thread];
        let route = MatrixRoute { batch: work.batch, first, step: [0, 0] };
        p.output.epilogue(work.slice).write::<T, 1>(0, route, 1, [total]);
    }
}
