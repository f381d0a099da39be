//! Matmul on the FMA units: true f32, with operands of any strides and alignment.
//!
//! A stage holds both operands as f32, MN-major, so that a thread reads four rows in one load.

use warpsmith_device::{Float, Global, Shared, bf16, grid, kernel, thread, warp};
use warpsmith_tile::{FmaSquares, PaddedTile, PerColumn, PerRow, RegisterTile};

use super::placement::{WarpPlacement, warp_corner};
use super::schedule::Work;
use super::{Matrices, MatrixOutput, Params};
use crate::gemm::multistage::{self, Loader, Multiplier};

const THREADS: u32 = 128;
const STAGES: u32 = 2;
/// No tile gives a thread more quads of an operand.
const MAX_QUADS: usize = 8;

/// Tiles of `M` by `N` in steps of `K`; each of four warps has `DOWN` by `ACROSS` of one.
#[kernel(
    threads = THREADS,
    min_blocks = if M == 128 { 2 } else { 4 },
    shared = STAGES * stage_bytes(M, N, K),
    tiers = [Sm75, Sm90a],
    for (M, N, K, DOWN, ACROSS) in [(128, 128, 8, 64, 64), (64, 64, 16, 32, 32), (16, 128, 16, 16, 32)],
)]
pub fn fma<const M: u32, const N: u32, const K: u32, const DOWN: usize, const ACROSS: usize>(
    p: &Params<f32>,
) {
    run::<f32, M, N, K, DOWN, ACROSS>(p);
}

/// As [`fma`], for bf16 on sm_75, whose tensor cores lack it.
#[kernel(
    threads = THREADS,
    min_blocks = if M == 128 { 2 } else { 4 },
    shared = STAGES * stage_bytes(M, N, K),
    tiers = [Sm75],
    for (M, N, K, DOWN, ACROSS) in [(128, 128, 8, 64, 64), (64, 64, 16, 32, 32), (16, 128, 16, 16, 32)],
)]
pub fn fma_bf16<
    const M: u32,
    const N: u32,
    const K: u32,
    const DOWN: usize,
    const ACROSS: usize,
>(
    p: &Params<bf16>,
) {
    run::<bf16, M, N, K, DOWN, ACROSS>(p);
}

/// Values from one element of depth to the next, padded so that transposing stores spread over
/// the banks. The lhs comes first.
const fn pitch(rows: u32, columns: u32) -> u32 {
    (rows + columns).next_multiple_of(32) + 4
}

const fn stage_bytes(rows: u32, columns: u32, depth: u32) -> u32 {
    PaddedTile::bytes(depth, pitch(rows, columns))
}

#[inline(always)]
fn run<
    T: Float,
    const M: u32,
    const N: u32,
    const K: u32,
    const DOWN: usize,
    const ACROSS: usize,
>(
    p: &Params<T>,
) {
    grid::release_next();
    let work = p.schedule.work(thread::block_idx_x(), M, N);
    let corner = warp_corner(N, [DOWN, ACROSS]);
    let mut multiplier = FmaWarp::<M, N, K, DOWN, ACROSS> { sums: RegisterTile::ZERO, corner };
    let MatrixOutput { rows, columns, .. } = p.output;
    let mut loader = Quads::<T, M, N, K> {
        lhs: QuadWalk::new(&p.lhs, p.mn_major[0], p.aligned[0], &work, work.row, rows, p.depth),
        rhs: QuadWalk::new(
            &p.rhs,
            p.mn_major[1],
            p.aligned[1],
            &work,
            work.column,
            columns,
            p.depth,
        ),
    };
    grid::wait_for_previous();
    multistage::run(&mut loader, &mut multiplier, work.steps);
    // Stored as they are, in vectors, the sums would be tied to the register banks of their factors.
    multiplier.sums.map(|sum| sum + 0.0);
    WarpPlacement::<T>::new(&p.output, &work, corner).drain_after_loop(&multiplier.sums);
}

/// A warp's sums, and their first row and column in the block's tile.
struct FmaWarp<const M: u32, const N: u32, const K: u32, const DOWN: usize, const ACROSS: usize> {
    sums: RegisterTile<DOWN, ACROSS, FmaSquares>,
    corner: [u32; 2],
}

impl<const M: u32, const N: u32, const K: u32, const DOWN: usize, const ACROSS: usize> Multiplier
    for FmaWarp<M, N, K, DOWN, ACROSS>
{
    const SLICES: u32 = K;

    type Operands = (PerRow<DOWN, FmaSquares>, PerColumn<ACROSS, FmaSquares>);

    #[inline(always)]
    fn read(&self, stage: Shared<u8>, k: u32) -> Self::Operands {
        let (stage, [row, column]) = (PaddedTile::new(stage, pitch(M, N)), self.corner);
        (PerRow::load(stage.at([k, row])), PerColumn::load(stage.at([k, M + column])))
    }

    #[inline(always)]
    fn multiply(&mut self, (lhs, rhs): &Self::Operands) {
        self.sums.add_outer_rows(lhs, rhs);
    }
}

struct Quads<T, const M: u32, const N: u32, const K: u32> {
    lhs: QuadWalk<T, M, K>,
    rhs: QuadWalk<T, N, K>,
}

impl<T: Float, const M: u32, const N: u32, const K: u32> Loader for Quads<T, M, N, K> {
    const STAGES: u32 = STAGES;
    const STAGE_BYTES: u32 = stage_bytes(M, N, K);
    const ASYNCHRONOUS: bool = false;

    type Held = [[[T; 4]; MAX_QUADS]; 2];

    #[inline(always)]
    fn fetch(&mut self, _: u32, _: Shared<u8>) -> Self::Held {
        [self.lhs.load_step(self.lhs.whole_steps > 0), self.rhs.load_step(self.rhs.whole_steps > 0)]
    }

    #[inline(always)]
    fn whole_steps(&self) -> u32 {
        self.lhs.whole_steps.min(self.rhs.whole_steps).max(0) as u32
    }

    #[inline(always)]
    fn fetch_whole(&mut self, _: u32, _: Shared<u8>) -> Self::Held {
        let held = [self.lhs.load_step(true), self.rhs.load_step(true)];
        // Or ptxas would put the loads off until just before they are needed.
        warp::sync();
        held
    }

    #[inline(always)]
    fn deposit(&self, held: &Self::Held, stage: Shared<u8>) {
        let stage = PaddedTile::new(stage, pitch(M, N));
        self.lhs.deposit(&held[0], &stage);
        self.rhs.deposit(&held[1], &stage.moved([0, M]));
    }
}

/// One thread's quads of an operand, moving along K. A quad is four neighbours on a *line*, which
/// runs along the operand's contiguous axis; a thread's quads lie on evenly spaced lines.
struct QuadWalk<T, const ROWS: u32, const K: u32> {
    mn_major: bool,
    /// Steps to come whose quads are aligned vectors wholly inside the operand: the same in all threads.
    whole_steps: i32,
    /// Where the first quad starts in the stage.
    row: u32,
    k: u32,
    from: Global<T>,
    element_stride: u64,
    quad_stride: u64,
    step_stride: u64,
    /// What is left of the operand from `from` on.
    rows_left: i32,
    depth_left: i32,
}

impl<T: Float, const ROWS: u32, const K: u32> QuadWalk<T, ROWS, K> {
    const QUADS: usize = (ROWS * K).div_ceil(4 * THREADS) as usize;
    /// A small operand has quads for only some of the threads.
    const LOADERS: u32 = ROWS * K / 4 / Self::QUADS as u32;
    /// From one of a thread's quads to the next, in each major.
    const DEPTH_APART: u32 = K / Self::QUADS as u32;
    const ROWS_APART: u32 = ROWS / Self::QUADS as u32;

    #[inline(always)]
    fn new(
        operand: &Matrices<T>,
        mn_major: bool,
        aligned: bool,
        work: &Work,
        first_row: u32,
        rows: u32,
        depth: u32,
    ) -> Self {
        let first = 4 * thread::thread_idx();
        let (row, k) = if mn_major { (first % ROWS, first / ROWS) } else { (first / K, first % K) };
        let (own_row, own_k) = (first_row + row, work.first_step * K + k);
        let pick = |mn, k| if mn_major { mn } else { k };
        QuadWalk {
            mn_major,
            whole_steps: if aligned && first_row + ROWS <= rows {
                (depth / K) as i32 - work.first_step as i32
            } else {
                0
            },
            row,
            k,
            from: operand.at(work.batch, own_row, own_k),
            element_stride: pick(operand.row_stride, operand.column_stride),
            quad_stride: pick(
                operand.step(0, Self::DEPTH_APART),
                operand.step(Self::ROWS_APART, 0),
            ),
            step_stride: operand.step(0, K),
            rows_left: rows as i32 - own_row as i32,
            depth_left: depth as i32 - own_k as i32,
        }
    }

    #[inline(always)]
    fn is_idle() -> bool {
        Self::LOADERS < THREADS && thread::thread_idx() >= Self::LOADERS
    }

    #[inline(always)]
    fn load_step(&mut self, is_whole: bool) -> [[T; 4]; MAX_QUADS] {
        let mut held = [[T::default(); 4]; MAX_QUADS];
        let quad = |i: usize| self.from.add(i as u64 * self.quad_stride);
        if Self::is_idle() {
            return held;
        }
        if is_whole {
            for i in 0..Self::QUADS {
                held[i] = quad(i).load_array();
            }
        } else {
            let (along, lines, apart) = match self.mn_major {
                true => (self.rows_left, self.depth_left, Self::DEPTH_APART),
                false => (self.depth_left, self.rows_left, Self::ROWS_APART),
            };
            for i in 0..Self::QUADS {
                let valid = if ((i as u32 * apart) as i32) < lines { along } else { 0 };
                for j in 0..4 {
                    if (j as i32) < valid {
                        held[i][j] = quad(i).add(j as u64 * self.element_stride).load();
                    }
                }
            }
        }
        self.from = self.from.add(self.step_stride);
        self.depth_left -= K as i32;
        self.whole_steps -= 1;
        held
    }

    #[inline(always)]
    fn deposit(&self, held: &[[T; 4]; MAX_QUADS], operand: &PaddedTile) {
        let first = operand.moved([self.k, self.row]);
        if Self::is_idle() {
            return;
        }
        if self.mn_major {
            for i in 0..Self::QUADS {
                first.at([i as u32 * Self::DEPTH_APART, 0]).store_array(T::widen(held[i]));
            }
        } else {
            for i in 0..Self::QUADS {
                for j in 0..4 {
                    first.at([j as u32, i as u32 * Self::ROWS_APART]).store(held[i][j].to_f32());
                }
            }
        }
    }
}
