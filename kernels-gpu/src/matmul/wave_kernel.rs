//! Matmul on Hopper's tensor cores for calls so short that latency is most of their time.
//!
//! A block takes one tile and half a multiprocessor, so that the next kernel starts beside it and has
//! its weights in shared memory, or on their way to L2, by the time that this one ends. The output's
//! contiguous axis lies on the instruction's M side, which leaves a layer's few tokens to the N side.
//! Where tiles are few, a cluster's blocks divide the depth, and add up each other's sums in the order
//! of their ranks.

use core::marker::PhantomData;

use warpsmith_device::{
    Float, Shared, bf16, cluster, f16, grid, kernel, opaque, rolled, thread, warp, wgmma,
};
use warpsmith_tile::{PaddedTile, Ring, RingReader, WarpgroupTile};

use super::TmaParams;
use super::destination::MatrixRoute;
use super::schedule::Work;
use super::stage::Stage;
use crate::gemm::epilogue::{Addends, QUADS, Quads, add};
use crate::gemm::hopper::Consumer;

/// Tiles of `M` by `N` sums, for an output whose columns are whole, aligned quads.
#[kernel(
    threads = Wave::<T, M, N, false>::THREADS,
    min_blocks = 2,
    shared = Wave::<T, M, N, false>::SHARED_BYTES,
    tiers = [Sm90a],
    for T in [f16, bf16],
    for (M, N) in [(64, 32), (64, 64), (64, 96)],
)]
pub fn wgmma_wave<T: Float, const M: u32, const N: usize>(p: &TmaParams) {
    Wave::<T, M, N, false>::new(p).run();
}

/// As [`wgmma_wave`], where the lower half of the sums multiplies the upper.
#[kernel(
    threads = Wave::<T, M, N, true>::THREADS,
    min_blocks = 2,
    shared = Wave::<T, M, N, true>::SHARED_BYTES,
    tiers = [Sm90a],
    for T in [f16, bf16],
    for (M, N) in [(128, 64)],
)]
pub fn wgmma_wave_gated<T: Float, const M: u32, const N: usize>(p: &TmaParams) {
    Wave::<T, M, N, true>::new(p).run();
}

struct Wave<'a, T, const M: u32, const N: usize, const GATED: bool> {
    p: &'a TmaParams,
    work: Work,
    element: PhantomData<T>,
}

/// The results that one thread writes: a quad of each of some evenly spaced columns.
struct Portion<T> {
    sums: Shared<f32>,
    to: Quads<T>,
    columns: u32,
}

impl<'a, T: Float, const M: u32, const N: usize, const GATED: bool> Wave<'a, T, M, N, GATED> {
    const STAGE: Stage = Stage::with_weights([M, N as u32], size_of::<T>(), 0, GATED);
    const STAGES: u32 = Self::STAGE.count(2, 0);
    const RING_BYTES: u32 = Self::STAGES * Self::STAGE.bytes();
    const SHARED_BYTES: u32 = Self::RING_BYTES + Self::STAGES * Ring::BARRIER_BYTES;
    /// The warps that multiply. One more follows them, and loads.
    const WARPS: u32 = M / Consumer::WARP_ROWS;
    const CONSUMERS: u32 = Self::WARPS * warp::SIZE;
    const THREADS: u32 = Self::CONSUMERS + warp::SIZE;
    /// The columns that a block's threads write at once.
    const AT_ONCE: u32 = Self::CONSUMERS / (Self::STAGE.results()[0] / 4);

    #[inline(always)]
    fn new(p: &'a TmaParams) -> Self {
        Wave { p, work: p.only_work(Self::STAGE), element: PhantomData }
    }

    #[inline(always)]
    fn run(&self) {
        let barriers = Shared::base().add(Self::RING_BYTES);
        let ring = Ring::new(Shared::base(), Self::STAGES, Self::STAGE.bytes(), barriers);
        ring.open(1, Self::WARPS);
        let warp = warp::uniform_index();
        let (multiplies, is_divided) = (warp < Self::WARPS, self.p.depth_blocks.get() > 1);
        // Worked out now, it costs nothing: the previous kernel is still running.
        let mut portion = self.portion();
        let mut early = None;
        if multiplies {
            self.p.zero_unloaded::<T>(
                Self::STAGE,
                Self::STAGES,
                [thread::thread_idx(), Self::CONSUMERS],
            );
            grid::wait_for_previous();
            // A gated tile has no registers to spare.
            if !GATED {
                early = Some(self.p.epilogue().start_addends(&mut portion.to, portion.columns));
            }
            self.multiply(ring.reader(), Consumer { warp, scratch: Shared::base() });
        } else {
            if warp::elect() {
                self.load(ring);
            }
            // If the lanes met again only where the two roles do, ptxas would take both for divergent.
            warp::sync();
        }
        if is_divided {
            cluster::sync();
        } else if multiplies {
            thread::barrier_sync(1, Self::CONSUMERS);
        }
        if multiplies {
            self.write(portion, early);
            warp::sync();
        }
        if is_divided {
            // No block may exit while another reads its sums.
            cluster::arrive_relaxed();
            cluster::wait();
        }
    }

    #[inline(always)]
    fn load(&self, ring: Ring) {
        let (p, work) = (self.p, &self.work);
        let early = if p.lhs_is_settled { work.steps.min(Self::STAGES) } else { 0 };
        let fill = |steps: u32, sides: &dyn Fn(u32) -> [bool; 2]| {
            let mut stages = ring.writer();
            for step in rolled(0..steps) {
                let ((stage, full), sides) = (stages.wait_empty(), sides(step));
                if sides[0] {
                    full.arrive_expecting(p.load_bytes(Self::STAGE));
                }
                p.load_sides::<T>(sides, work, work.first_step + step, Self::STAGE, stage, full);
            }
        };
        fill(early, &|_| [true, false]);
        p.prefetch::<T>(work, Self::STAGE, early);
        grid::wait_for_previous();
        // The next kernel's first loads should follow this one's last. Released before the wait, its
        // blocks would also crowd onto the first multiprocessors to fall free.
        if p.early_steps >= work.steps {
            grid::release_next();
        }
        fill(work.steps, &|step| [step >= early, true]);
        grid::release_next();
    }

    /// Leaves the block's sums in [`sums`](Self::sums).
    #[inline(always)]
    fn multiply(&self, mut stages: RingReader, consumer: Consumer) {
        let mut tile = WarpgroupTile::<N>::ZERO;
        // There is a step, but unless the compiler knows that, ptxas serialises the products.
        for step in rolled(0..self.work.steps.max(1)) {
            Self::STAGE.multiply::<T, N>(
                &mut tile,
                consumer,
                stages.wait_full(),
                self.p.majors(),
                step > 0,
            );
            // Two warpgroups fill each other's gaps, and have no stage to hold for a step longer.
            if M > Consumer::GROUP_ROWS {
                wgmma::wait::<0>();
                stages.release();
            } else {
                wgmma::wait::<1>();
                if step > 0 {
                    stages.release();
                }
                // Were the branch the last thing in the loop, LLVM would split that loop and peel it.
                warp::sync();
            }
        }
        let tile = tile.wait();
        thread::barrier_sync(1, Self::CONSUMERS);
        tile.store_padded_transposed(&Self::sums().moved([0, consumer.warp_row()]));
    }

    /// The tile in the output's order, with a row for each of its columns. It replaces the stages.
    #[inline(always)]
    fn sums() -> PaddedTile {
        const { assert!(PaddedTile::bytes(N as u32, M + 4) <= Self::RING_BYTES) };
        PaddedTile::new(Shared::base(), M + 4)
    }

    /// The columns between a thread's quads: the blocks of a cluster take turns.
    #[inline(always)]
    fn step(&self) -> u32 {
        self.p.depth_blocks.get() * Self::AT_ONCE
    }

    #[inline(always)]
    fn portion(&self) -> Portion<T> {
        let (output, work, member) = (&self.p.output, &self.work, thread::thread_idx());
        let quads = Self::STAGE.results()[0] / 4;
        let (row, column) = (member % quads * 4, cluster::rank() * Self::AT_ONCE + member / quads);
        let left = output.columns.saturating_sub(work.column).min(N as u32).saturating_sub(column);
        let columns = self.p.depth_blocks.quotient((left + self.step() - 1) / Self::AT_ONCE);
        let first = [work.row + row, work.column + column];
        let route = MatrixRoute { batch: work.batch, first, step: [0, self.step()] };
        Portion {
            sums: Self::sums().at([column, row]),
            to: output.epilogue(work.slice).quads_along(route),
            columns: opaque(if first[0] < output.rows { columns } else { 0 }),
        }
    }

    #[inline(always)]
    fn write(&self, Portion { mut sums, mut to, columns }: Portion<T>, mut early: Option<Addends>) {
        let epilogue = self.p.epilogue();
        for batch in rolled(0..columns.div_ceil(QUADS as u32)) {
            let count = columns - batch * QUADS as u32;
            let (values, gates) =
                (self.totals(sums, count), GATED.then(|| self.totals(sums.add(M / 2), count)));
            let addends = match early.take() {
                Some(addends) => addends,
                None => epilogue.start_addends(&mut to, count),
            };
            epilogue.write_quads(&mut to, count, values, gates, &addends);
            sums = sums.add(Self::sums().distance([QUADS as u32 * self.step(), 0]));
        }
    }

    /// A thread's next `count` quads, from `first` on, summed over the cluster.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn totals(&self, first: Shared<f32>, count: u32) -> [[f32; 4]; QUADS] {
        let read = |count: u32, load: &dyn Fn(Shared<[f32; 4]>) -> [f32; 4]| {
            let mut quads = [[-0.0; 4]; QUADS];
            for i in 0..QUADS as u32 {
                if i < count {
                    quads[i as usize] =
                        load(first.add(Self::sums().distance([i * self.step(), 0])).cast());
                }
            }
            quads
        };
        let blocks = self.p.depth_blocks.get();
        if blocks == 1 {
            return read(count, &|at| at.load());
        }
        // As many blocks' sums as there are registers for are on their way at once.
        let batch = if M > Consumer::GROUP_ROWS { 2 } else { 4 };
        let mut totals = [[-0.0; 4]; QUADS];
        for turn in rolled(0..blocks.div_ceil(batch)) {
            let mut terms = [totals; 4];
            for i in 0..batch {
                let rank = turn * batch + i;
                terms[i as usize] =
                    read(if rank < blocks { count } else { 0 }, &|at| cluster::load(rank, at));
            }
            for i in 0..batch {
                add(&mut totals, &terms[i as usize]);
            }
        }
        totals
    }
}
