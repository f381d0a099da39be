//! The Hopper main loop: persistent, with one warpgroup that loads and others that multiply.
//!
//! The two roles meet in a ring of shared-memory stages. Each stage has a `full` barrier, which
//! its bytes complete, and an `empty` one, which every consumer warp of the cluster signals. The
//! producer runs ahead across tiles, so loads never stop for an epilogue.

use warpsmith_device::{Mbarrier, Shared, cluster, grid, rolled, thread, warp, wgmma};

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
    /// Whether the whole producer warpgroup calls [`load`](Self::load), or one thread of it.
    const WARPGROUP_LOADS: bool = false;
    /// Arrivals that the calls of [`load`](Self::load) make on a stage's `full` barrier.
    const LOAD_ARRIVALS: u32 = 1;
    /// Whether [`multiply`](Self::multiply) leaves its products in flight. If not, it waits.
    const ASYNCHRONOUS: bool = true;

    /// Threads in a block.
    const THREADS: u32 = (Self::CONSUMERS + 1) * wgmma::THREADS;
    /// Shared memory of a block: the ring, the scratch and the barriers.
    const SHARED_BYTES: u32 = Self::STAGES * (Self::STAGE_BYTES + 16) + Self::SCRATCH_BYTES;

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

    /// Runs once in the loading threads, before the previous kernel has finished.
    #[inline(always)]
    fn prepare_loads(&self) {}

    /// Fills `stage`, arriving on `full`.
    fn load(&self, work: &Self::Work, step: u32, stage: Shared<u8>, full: Mbarrier);

    /// Runs once in the producer warpgroup's threads; the place to give registers back.
    #[inline(always)]
    fn become_producer(&self) {}

    /// Runs once in each consumer thread; the place to take those registers.
    fn become_consumer(&self) -> Self::Sums;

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
    fn meanwhile(&self, _sums: &mut Self::Sums, _consumer: Consumer) {}

    /// Takes a finished tile out of the accumulators.
    fn store(&self, sums: &mut Self::Sums, consumer: Consumer, work: &Self::Work);

    /// Completes whatever [`store`](Self::store) left for later.
    #[inline(always)]
    fn finish(&self, _sums: &mut Self::Sums, _consumer: Consumer) {}
}

/// A consumer thread's place in its block.
#[derive(Clone, Copy)]
pub struct Consumer {
    /// Its warp among the consumers. Warp `w` holds rows `16 * w` on of their stacked tiles.
    pub warp: u32,
    /// The block's [`Pipeline::SCRATCH_BYTES`], aligned to 1024.
    pub scratch: Shared<u8>,
}

impl Consumer {
    /// Its warpgroup among the consumers.
    #[inline(always)]
    pub fn warpgroup(self) -> u32 {
        self.warp / WARPS_IN_GROUP
    }
}

const WARPS_IN_GROUP: u32 = wgmma::THREADS / warp::SIZE;

/// A position in the ring.
#[derive(Clone, Copy)]
struct Slot {
    index: u32,
    lap_parity: u32,
}

impl Slot {
    const FIRST: Slot = Slot { index: 0, lap_parity: 0 };

    #[inline(always)]
    fn next<P: Pipeline>(self) -> Slot {
        let wraps = self.index + 1 == P::STAGES;
        Slot {
            index: if wraps { 0 } else { self.index + 1 },
            lap_parity: self.lap_parity ^ u32::from(wraps),
        }
    }

    #[inline(always)]
    fn stage<P: Pipeline>(self) -> Shared<u8> {
        Shared::base().add(self.index * P::STAGE_BYTES)
    }

    #[inline(always)]
    fn full<P: Pipeline>(self) -> Mbarrier {
        Mbarrier::at(scratch::<P>().add(P::SCRATCH_BYTES).cast().add(self.index))
    }

    #[inline(always)]
    fn empty<P: Pipeline>(self) -> Mbarrier {
        Mbarrier::at(scratch::<P>().add(P::SCRATCH_BYTES).cast().add(P::STAGES + self.index))
    }
}

#[inline(always)]
fn scratch<P: Pipeline>() -> Shared<u8> {
    Shared::base().add(P::STAGES * P::STAGE_BYTES)
}

/// The body of a kernel. It may be launched to overlap its predecessor.
#[inline(always)]
pub fn run<P: Pipeline>(pipeline: &P) {
    grid::release_next();
    let warp = warp::uniform_index();
    if thread::thread_idx() < P::STAGES {
        let slot = Slot { index: thread::thread_idx(), lap_parity: 0 };
        slot.full::<P>().init(P::LOAD_ARRIVALS);
        slot.empty::<P>().init(P::CONSUMERS * WARPS_IN_GROUP * pipeline.cluster_size());
        Mbarrier::publish_init();
    }
    thread::sync_threads();
    if pipeline.cluster_size() > 1 {
        cluster::arrive_relaxed();
        cluster::wait();
    }

    if warp < WARPS_IN_GROUP {
        pipeline.become_producer();
        if P::WARPGROUP_LOADS || (warp == 0 && warp::elect()) {
            produce(pipeline);
        }
    } else {
        consume(pipeline, Consumer { warp: warp - WARPS_IN_GROUP, scratch: scratch::<P>() });
    }
}

#[inline(always)]
fn produce<P: Pipeline>(pipeline: &P) {
    pipeline.prepare_loads();
    let (mut slot, mut round) = (Slot::FIRST, 0);
    let mut next = pipeline.work(round);
    grid::wait_for_previous();
    while let Some(work) = next {
        for step in 0..pipeline.steps(&work) {
            slot.empty::<P>().wait(slot.lap_parity ^ 1);
            pipeline.load(&work, step, slot.stage::<P>(), slot.full::<P>());
            slot = slot.next::<P>();
        }
        round += 1;
        next = pipeline.work(round);
    }
    // The block must outlive the other blocks' last signals to its barriers.
    if pipeline.cluster_size() > 1 {
        for _ in 0..P::STAGES {
            slot.empty::<P>().wait(slot.lap_parity ^ 1);
            slot = slot.next::<P>();
        }
    }
}

#[inline(always)]
fn consume<P: Pipeline>(pipeline: &P, consumer: Consumer) {
    let mut sums = pipeline.become_consumer();
    let (mut slot, mut round) = (Slot::FIRST, 0);
    grid::wait_for_previous();
    while let Some(work) = pipeline.work(round) {
        let mut in_flight = slot;
        for step in rolled(0..pipeline.steps(&work)) {
            slot.full::<P>().wait(slot.lap_parity);
            pipeline.multiply(&mut sums, consumer, &work, step, slot.stage::<P>());
            if !P::ASYNCHRONOUS {
                release(pipeline, slot);
            } else {
                // The tensor cores already have this step queued when the previous one ends.
                wgmma::wait::<1>();
                if step > 0 {
                    release(pipeline, in_flight);
                }
            }
            pipeline.meanwhile(&mut sums, consumer);
            (in_flight, slot) = (slot, slot.next::<P>());
        }
        if P::ASYNCHRONOUS {
            wgmma::wait::<0>();
            release(pipeline, in_flight);
        }
        pipeline.store(&mut sums, consumer, &work);
        round += 1;
    }
    pipeline.finish(&mut sums, consumer);
}

/// Tells every producer that writes this stage that this warp is done with it.
#[inline(always)]
fn release<P: Pipeline>(pipeline: &P, slot: Slot) {
    warp::sync();
    if warp::lane() < pipeline.cluster_size() {
        slot.empty::<P>().arrive_in(warp::lane());
    }
    // If the lanes met only at the loop's head, ptxas would take the loop for divergent.
    warp::sync();
}
