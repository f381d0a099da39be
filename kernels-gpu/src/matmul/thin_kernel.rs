//! Matmul of a few rows by a layer's weights, which stream through the registers once.
//!
//! Such a call is as long as its weights take to arrive, if memory never idles. So a block has no
//! stages or barriers to set up, asks for its first weights while the previous kernel still runs, and
//! lets the next one start just before it asks for its last. Its warps divide the depth.

use warpsmith_device::{
    Float, Shared, bf16, f16, grid, kernel, rolled, thread, warm_parameters_among, warp,
};
use warpsmith_tile::{GlobalTile, PaddedTile, Strip, Strips};

use super::destination::MatrixRoute;
use super::schedule::Work;
use super::thin_sums::{Exactly, Held, MAX_STRIPS, OfOneToken, OnTensorCores, ThinSums, Tokens};
use super::trickle::Trickle;
use super::{Matrices, MatrixOutput, Params};

const WARPS: u32 = 8;
pub(super) const THREADS: u32 = WARPS * warp::SIZE;

/// The depth of a step of these kernels, in which a warp takes so many `strips` of the rhs.
pub const fn thin_step(strips: u32, element_bytes: usize) -> u32 {
    WARPS * strips * Strip::<u8>::DEPTH / element_bytes as u32
}

/// Tiles of `M` by `N`, from K-major operands whose rows are whole, aligned vectors. In a step, a warp
/// takes `STRIPS` along them.
#[kernel(
    threads = THREADS,
    min_blocks = if M == 8 { 3 } else { 2 },
    shared = WarpShare::<OnTensorCores<T, M, N>, STRIPS, false>::SHARED_BYTES,
    tiers = [Sm80, Sm90a],
    for T in [f16, bf16],
    for (M, N, STRIPS) in [(8, 8, 6), (8, 16, 4), (16, 8, 8), (16, 16, 6), (16, 32, 3), (32, 16, 3)],
)]
pub fn thin<T: Float, const M: usize, const N: usize, const STRIPS: usize>(p: &Params<T>) {
    WarpShare::<OnTensorCores<T, M, N>, STRIPS, false>::run(p, |tokens, _| tokens);
}

/// As [`thin`], where the right half of the sums comes from second weights and multiplies the left.
#[kernel(
    threads = THREADS,
    min_blocks = if M == 8 { 3 } else { 2 },
    shared = WarpShare::<OnTensorCores<T, M, N>, STRIPS, true>::SHARED_BYTES,
    tiers = [Sm80, Sm90a],
    for T in [f16, bf16],
    for (M, N, STRIPS) in [(8, 16, 4), (16, 32, 3)],
)]
pub fn thin_gated<T: Float, const M: usize, const N: usize, const STRIPS: usize>(p: &Params<T>) {
    WarpShare::<OnTensorCores<T, M, N>, STRIPS, true>::run(p, |tokens, _| tokens);
}

/// As [`thin`], in tiles of 1 by 8. Its early loads trickle in, a warp at a time.
#[kernel(
    threads = THREADS,
    min_blocks = 32 / STRIPS as u32,
    shared = WarpShare::<OfOneToken<T, STRIPS>, STRIPS, false>::SHARED_BYTES,
    tiers = [Sm90a],
    for T in [f16, bf16],
    for STRIPS in [8, 16],
)]
pub fn thin_single<T: Float, const STRIPS: usize>(p: &Params<T>) {
    WarpShare::<OfOneToken<T, STRIPS>, STRIPS, false>::run(p, |tokens, _| tokens);
}

/// As [`thin`], in true f32. The rhs holds `T`, and its strides count those.
#[kernel(
    threads = THREADS,
    min_blocks = if M * STRIPS * size_of::<f32>() / size_of::<T>() <= 4 { 3 } else { 2 },
    shared = WarpShare::<Exactly<T, M, N>, STRIPS, false>::SHARED_BYTES,
    tiers = [Sm75, Sm90a],
    for (T, M, N, STRIPS) in [
        (f32, 1, 16, 4), (f32, 4, 16, 3), (f32, 8, 16, 2),
        (f16, 1, 16, 4), (f16, 4, 16, 2),
        (bf16, 1, 16, 4), (bf16, 4, 16, 2),
    ],
)]
pub fn thin_exact<T: Float, const M: usize, const N: usize, const STRIPS: usize>(p: &Params<f32>) {
    WarpShare::<Exactly<T, M, N>, STRIPS, false>::run(p, |tokens, _| tokens);
}

/// One warp's share of the operands, from some step on.
pub(super) struct WarpShare<S: ThinSums, const STRIPS: usize, const GATED: bool> {
    tokens: S::Tokens,
    /// The weights, and the second weights.
    weights: [GlobalTile<S::Weight>; 2],
}

impl<S: ThinSums, const STRIPS: usize, const GATED: bool> WarpShare<S, STRIPS, GATED> {
    /// The rows and columns of a tile of the output.
    const TILE: [u32; 2] = [S::SHAPE[0], S::SHAPE[1] >> GATED as u32];
    const STEP: u32 = thin_step(STRIPS as u32, size_of::<S::Weight>());
    /// The distance between rows of sums in shared memory.
    const PITCH: u32 = S::SHAPE[1] | 8;
    const SUMS_BYTES: u32 = WARPS * PaddedTile::bytes(S::STORED_ROWS, Self::PITCH);
    /// After the sums, each thread has a word for its first residual. Any trickle comes last.
    pub const SHARED_BYTES: u32 = Self::SUMS_BYTES
        + 4 * THREADS
        + if S::TRICKLE_CYCLES.is_some() { Trickle::BYTES } else { 0 };

    /// `tokens` is given the warp's share of the lhs, and the depth at which it starts.
    #[inline(always)]
    pub fn run(p: &Params<S::Token>, tokens: impl FnOnce(GlobalTile<S::Token>, u32) -> S::Tokens) {
        let work = p.schedule.work(thread::block_idx_x(), Self::TILE[0], Self::TILE[1]);
        let (warp, mut sums) = (warp::uniform_index(), S::ZERO);
        let share = Self::new(p, &work, warp, tokens);
        let release_after = |step: u32| {
            if step + 2 >= work.steps {
                grid::release_next();
            }
        };
        if !p.rhs_is_settled {
            share.for_each_strip(|strips, place, _| strips.prefetch(place));
            grid::wait_for_previous();
        }
        let trickle = S::TRICKLE_CYCLES.filter(|_| p.rhs_is_settled).map(|cycles| {
            Trickle::join(Shared::base().add(Self::SHARED_BYTES - Trickle::BYTES), warp * cycles)
        });
        let weights = share.load_weights();
        warm_parameters_among(p, warp, WARPS);
        grid::wait_for_previous();
        if let Some(trickle) = trickle {
            trickle.end();
        }
        let mut residual = 0;
        sums.add(
            &share.tokens,
            &weights,
            #[inline(always)]
            || {
                release_after(0);
                // At the end it would wait behind the next kernel's weights.
                if p.output.residual.is_present()
                    && warp * warp::SIZE < Self::TILE[1] * p.output.rows.min(Self::TILE[0])
                {
                    residual = Self::start_residual(&p.output, &work, 0);
                }
            },
        );
        Self::own_word().store(residual);
        for step in rolled(1..work.steps) {
            let share = share.moved(step);
            sums.add(&share.tokens, &share.load_weights(), || release_after(step));
        }

        sums.store(&Self::sums_of(warp));
        thread::sync_threads();
        Self::write(&p.output, &work);
    }

    #[inline(always)]
    fn new(
        p: &Params<S::Token>,
        work: &Work,
        warp: u32,
        tokens: impl FnOnce(GlobalTile<S::Token>, u32) -> S::Tokens,
    ) -> Self {
        let start = work.first_step * Self::STEP;
        let (own, depth) =
            (start + warp * (Self::STEP / WARPS), p.depth.min(start + work.steps * Self::STEP));
        let weights = |distance: u64| {
            let matrices = Matrices { data: p.rhs.data.stepped(distance), ..p.rhs }.cast();
            matrices.matrix(work.batch, [p.output.columns, depth]).moved([work.column, own])
        };
        let tokens =
            tokens(p.lhs.matrix(work.batch, [p.output.rows, depth]).moved([work.row, own]), own);
        WarpShare { tokens, weights: [weights(0), weights(p.up_distance)] }
    }

    /// The share of so many steps later.
    #[inline(always)]
    fn moved(&self, steps: u32) -> Self {
        let (by, [first, second]) = (steps * Self::STEP, &self.weights);
        WarpShare {
            tokens: self.tokens.deeper(by),
            weights: [first.along_rows(by), second.along_rows(by)],
        }
    }

    /// Visits each strip of a step's weights: where it lies, and which of the tile's columns it gives.
    #[inline(always)]
    fn for_each_strip(&self, mut visit: impl FnMut(&Strips<S::Weight>, [u32; 2], usize)) {
        let in_each = Self::TILE[1] / 8;
        for across in 0..S::SHAPE[1] / 8 {
            let strips = Strips::new(&self.weights[(across / in_each) as usize]);
            for along in 0..STRIPS as u32 {
                visit(&strips, [across % in_each, along], across as usize);
            }
        }
    }

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn load_weights(&self) -> Held<S::Weight, STRIPS> {
        let mut held = [[Strip::ZERO; MAX_STRIPS]; STRIPS];
        self.for_each_strip(|strips, place, across| {
            held[place[1] as usize][across] = strips.load_once(place)
        });
        held
    }

    #[inline(always)]
    fn own_word() -> Shared<u32> {
        Shared::<u8>::base().add(Self::SUMS_BYTES).cast().add(thread::thread_idx())
    }

    #[inline(always)]
    fn sums_of(warp: u32) -> PaddedTile {
        PaddedTile::new(Shared::base(), Self::PITCH).moved([warp * S::STORED_ROWS, 0])
    }

    /// This thread's result in a round: its place in the tile, its route, and whether it exists.
    #[inline(always)]
    fn result(output: &MatrixOutput, work: &Work, round: u32) -> ([u32; 2], MatrixRoute, bool) {
        let ([rows, columns], index) = (Self::TILE, round * THREADS + thread::thread_idx());
        let (row, column) = (index / columns, index % columns);
        let first = [work.row + row, work.column + column];
        let exists = row < rows && first[0] < output.rows && first[1] < output.columns;
        ([row, column], MatrixRoute { batch: work.batch, first, step: [0, 0] }, exists)
    }

    #[inline(always)]
    fn start_residual(output: &MatrixOutput, work: &Work, round: u32) -> u32 {
        let (_, route, exists) = Self::result(output, work, round);
        output.epilogue(work.slice).start_residual::<S::Token>(route, exists)
    }

    /// Each thread totals one result at a time over the warps, in their order.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn write(output: &MatrixOutput, work: &Work) {
        for round in rolled(0..(Self::TILE[0] * Self::TILE[1]).div_ceil(THREADS)) {
            let residual = if round == 0 {
                Self::own_word().load()
            } else {
                Self::start_residual(output, work, round)
            };
            if let ([row, column], route, true) = Self::result(output, work, round) {
                let total = |column| {
                    (0..WARPS).map(|warp| Self::sums_of(warp).at([row, column]).load()).sum()
                };
                let gate = GATED.then(|| total(Self::TILE[1] + column));
                output.epilogue(work.slice).write_gated::<S::Token>(
                    route,
                    total(column),
                    gate,
                    residual,
                );
            }
        }
    }
}
