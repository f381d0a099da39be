//! The Hopper main loop: persistent, with one warpgroup that loads and others that multiply.
//!
//! The two roles meet in a [`Ring`] of stages. The producer runs ahead across tiles, so loads never
//! stop for an epilogue.

use warpsmith_device::{Mbarrier, Shared, grid, rolled, thread, warp, wgmma};
use warpsmith_tile::{Ring, RingReader, RingWriter};

/// A stream of tiles, each the sum of some steps. Both roles walk the same stream.
pub trait Pipeline {
    /// Warpgroups that multiply.
    const CONSUMERS: u32;
    /// Stages in the ring, at least 2.
    const STAGES: u32;
    /// Bytes in a stage, a multiple of 1024.
    const STAGE_BYTES: u32;
    /// Bytes of shared memory for the epilogue, which follow the ring.
    const SCRATCH_BYTES: u32;
    /// Whether [`multiply`](Self::multiply) leaves its products in flight. If not, it waits.
    const ASYNCHRONOUS: bool = true;

    /// Threads in a block.
    const THREADS: u32 = (Self::CONSUMERS + 1) * wgmma::THREADS;
    /// Shared memory of a block: the ring, the scratch and the barriers.
    const SHARED_BYTES: u32 =
        Self::STAGES * (Self::STAGE_BYTES + Ring::BARRIER_BYTES) + Self::SCRATCH_BYTES;

    /// One tile.
    type Work: Copy;
    /// A consumer thread's registers: its accumulators, and what it carries from tile to tile.
    type Sums;

    /// Blocks that multicast into each other's stages. They take the same number of steps.
    #[inline(always)]
    fn cluster_size(&self) -> u32 {
        1
    }

    /// This block's tile of that round, or `None` when it has finished.
    fn work(&self, round: u32) -> Option<Self::Work>;

    /// The steps of a tile, at least 1.
    fn steps(&self, work: &Self::Work) -> u32;

    /// Runs once in the loading thread, before the previous kernel has finished.
    #[inline(always)]
    fn prepare_loads(&self, _first: &Self::Work) {}

    /// Fills `stage`, arriving on `full`.
    fn load(&self, work: &Self::Work, step: u32, stage: Shared<u8>, full: Mbarrier);

    /// Runs once in the producer warpgroup's threads; the place to give registers back.
    #[inline(always)]
    fn become_producer(&self) {}

    /// Runs once in each consumer thread; the place to take those registers.
    fn become_consumer(&self, consumer: Consumer) -> Self::Sums;

    /// Adds a stage to the sums, or starts them at step 0, as one committed group of products.
    fn multiply(
        &self,
        sums: &mut Self::Sums,
        consumer: Consumer,
        work: &Self::Work,
        step: u32,
        stage: Shared<u8>,
    );

    /// Runs while a step's products are in flight: time for the previous tile's stores.
    #[inline(always)]
    fn meanwhile(&self, _: &mut Self::Sums, _: Consumer, _: &Self::Work, _step: u32) {}

    /// Takes a finished tile out of the accumulators.
    fn store(&self, sums: &mut Self::Sums, consumer: Consumer, work: &Self::Work);

    /// Completes whatever [`store`](Self::store) left for later.
    #[inline(always)]
    fn finish(&self, _sums: &mut Self::Sums, _consumer: Consumer) {}
}

/// A consumer thread's place in its block.
#[derive(Clone, Copy)]
pub struct Consumer {
    /// Its warp among the consumers.
    pub warp: u32,
    /// The block's [`Pipeline::SCRATCH_BYTES`], aligned to 1024.
    pub scratch: Shared<u8>,
}

impl Consumer {
    /// The rows of the sums that a warp holds.
    pub const WARP_ROWS: u32 = 16;
    /// The rows of a warpgroup's. The consumers' tiles are stacked.
    pub const GROUP_ROWS: u32 = WARPS_IN_GROUP * Self::WARP_ROWS;

    /// Its index among the threads of so many consumer warpgroups, and their number.
    #[inline(always)]
    pub fn among(groups: u32) -> [u32; 2] {
        [thread::thread_idx() - wgmma::THREADS, groups * wgmma::THREADS]
    }

    /// The first row of its warp.
    #[inline(always)]
    pub fn warp_row(self) -> u32 {
        self.warp * Self::WARP_ROWS
    }

    /// The first row of its warpgroup.
    #[inline(always)]
    pub fn group_row(self) -> u32 {
        self.warp / WARPS_IN_GROUP * Self::GROUP_ROWS
    }
}

/// The warps of a warpgroup.
pub const WARPS_IN_GROUP: u32 = wgmma::THREADS / warp::SIZE;

/// The body of a kernel. It may be launched to overlap its predecessor.
#[inline(always)]
pub fn run<P: Pipeline>(pipeline: &P) {
    grid::release_next();
    let warp = warp::uniform_index();
    let scratch = Shared::base().add(P::STAGES * P::STAGE_BYTES);
    let ring = Ring::new(Shared::base(), P::STAGES, P::STAGE_BYTES, scratch.add(P::SCRATCH_BYTES))
        .across_cluster(pipeline.cluster_size());
    ring.open(1, P::CONSUMERS * WARPS_IN_GROUP);

    if warp < WARPS_IN_GROUP {
        pipeline.become_producer();
        if warp == 0 && warp::elect() {
            produce(pipeline, ring.writer());
        }
    } else {
        consume(pipeline, ring.reader(), Consumer { warp: warp - WARPS_IN_GROUP, scratch });
    }
}

#[inline(always)]
fn produce<P: Pipeline>(pipeline: &P, mut stages: RingWriter) {
    let (mut round, mut next) = (0, pipeline.work(0));
    if let Some(first) = &next {
        pipeline.prepare_loads(first);
    }
    grid::wait_for_previous();
    while let Some(work) = next {
        for step in 0..pipeline.steps(&work) {
            let (stage, full) = stages.wait_empty();
            pipeline.load(&work, step, stage, full);
        }
        round += 1;
        next = pipeline.work(round);
    }
    stages.close();
}

#[inline(always)]
fn consume<P: Pipeline>(pipeline: &P, mut stages: RingReader, consumer: Consumer) {
    let (mut sums, mut round) = (pipeline.become_consumer(consumer), 0);
    grid::wait_for_previous();
    while let Some(work) = pipeline.work(round) {
        for step in rolled(0..pipeline.steps(&work)) {
            pipeline.multiply(&mut sums, consumer, &work, step, stages.wait_full());
            if !P::ASYNCHRONOUS {
                stages.release();
            } else {
                // The tensor cores already have this step queued when the previous one ends.
                wgmma::wait::<1>();
                if step > 0 {
                    stages.release();
                }
            }
            pipeline.meanwhile(&mut sums, consumer, &work, step);
        }
        if P::ASYNCHRONOUS {
            wgmma::wait::<0>();
            stages.release();
        }
        pipeline.store(&mut sums, consumer, &work);
        round += 1;
    }
    pipeline.finish(&mut sums, consumer);
}
