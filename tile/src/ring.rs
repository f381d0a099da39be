//! A ring of stages in shared memory, in which threads that load meet warps that multiply.

use warpsmith_device::{Mbarrier, Shared, cluster, rolled, thread, warp};

/// Stages that a [`RingWriter`] fills and a [`RingReader`] uses, in order and round and round.
///
/// Each has a *full* barrier, which its writers and their bytes complete, and an *empty* one, which
/// every reading warp of the cluster signals. Needs sm_90a.
#[derive(Clone, Copy)]
pub struct Ring {
    memory: Shared<u8>,
    stages: u32,
    stage_bytes: u32,
    barriers: Shared<u64>,
    blocks: u32,
}

impl Ring {
    /// The shared memory of one stage's barriers.
    pub const BARRIER_BYTES: u32 = 16;

    /// `stages` of `stage_bytes` from `memory` on, with their barriers from `barriers` on.
    #[inline(always)]
    pub const fn new(
        memory: Shared<u8>,
        stages: u32,
        stage_bytes: u32,
        barriers: Shared<u8>,
    ) -> Self {
        Ring { memory, stages, stage_bytes, barriers: barriers.cast(), blocks: 1 }
    }

    /// The same ring in each of a cluster's `blocks`, which multicast into each other's stages. A
    /// cluster that is larger than that has rings that stand alone: `blocks` is then 1.
    #[inline(always)]
    pub const fn across_cluster(self, blocks: u32) -> Self {
        Ring { blocks, ..self }
    }

    /// Readies the barriers, for writers that make `arrivals` on each stage and for `warps` that read
    /// it in each block. Every thread of the block calls it, once.
    #[inline(always)]
    #[track_caller]
    pub fn open(&self, arrivals: u32, warps: u32) {
        // The instruction is uniform: a lane for each barrier would become a loop, with a fence in each turn.
        if warp::uniform_index() == 0 && warp::elect() {
            for stage in 0..self.stages {
                self.full(stage).init(arrivals);
                self.empty(stage).init(warps * self.blocks);
            }
            Mbarrier::publish_init();
        }
        thread::sync_threads();
        if self.blocks > 1 {
            cluster::arrive_relaxed();
            cluster::wait();
        }
    }

    /// As [`open`](Self::open), for one of several rings whose stages are no constant. It is done by the one
    /// warp that `is_chosen`, and a barrier of the block, or of the cluster, follows.
    #[inline(always)]
    #[track_caller]
    pub fn prepare(&self, is_chosen: bool, arrivals: u32, warps: u32) {
        if is_chosen && warp::elect() {
            for stage in rolled(0..self.stages) {
                self.full(stage).init(arrivals);
                self.empty(stage).init(warps * self.blocks);
            }
            Mbarrier::publish_init();
        }
        warp::sync();
    }

    /// A loading thread's end of the ring.
    #[inline(always)]
    pub const fn writer(self) -> RingWriter {
        RingWriter { ring: self, next: Position::FIRST }
    }

    /// Waits until the stage at `index` is free for its use in that `lap`, counted from 0. Gives what
    /// [`RingWriter::wait_empty`] does. It is for writers that each fill parts of some stages: their
    /// previous one is at most a lap earlier.
    #[inline(always)]
    #[track_caller]
    pub fn wait_empty_at(&self, lap: u32, index: u32) -> (Shared<u8>, Mbarrier) {
        self.empty(index).wait((lap ^ 1) % 2);
        (self.stage(index), self.full(index))
    }

    /// A multiplying warp's end of the ring.
    #[inline(always)]
    pub fn reader(self) -> RingReader {
        let writer = if self.blocks > 1 { warp::lane() } else { cluster::rank() };
        RingReader { ring: self, next: Position::FIRST, oldest: Position::FIRST, writer }
    }

    #[inline(always)]
    fn stage(&self, index: u32) -> Shared<u8> {
        self.memory.add(index * self.stage_bytes)
    }

    #[inline(always)]
    fn full(&self, index: u32) -> Mbarrier {
        Mbarrier::at(self.barriers.add(index))
    }

    #[inline(always)]
    fn empty(&self, index: u32) -> Mbarrier {
        Mbarrier::at(self.barriers.add(self.stages + index))
    }
}

#[derive(Clone, Copy)]
struct Position {
    index: u32,
    lap_parity: u32,
}

impl Position {
    const FIRST: Position = Position { index: 0, lap_parity: 0 };

    /// Moves on by one stage, and gives the position that it leaves.
    #[inline(always)]
    fn step(&mut self, ring: &Ring) -> Position {
        let (left, wraps) = (*self, self.index + 1 == ring.stages);
        self.index = if wraps { 0 } else { self.index + 1 };
        self.lap_parity ^= u32::from(wraps);
        left
    }
}

/// Fills the stages of a [`Ring`].
pub struct RingWriter {
    ring: Ring,
    next: Position,
}

impl RingWriter {
    /// Waits until the next stage is free. Gives its memory, and the barrier to arrive on.
    #[inline(always)]
    #[track_caller]
    pub fn wait_empty(&mut self) -> (Shared<u8>, Mbarrier) {
        let Position { index, lap_parity } = self.next.step(&self.ring);
        self.ring.empty(index).wait(lap_parity ^ 1);
        (self.ring.stage(index), self.ring.full(index))
    }

    /// Ends the writing. In a cluster it waits, for a block must outlive the others' signals to it.
    #[inline(always)]
    #[track_caller]
    pub fn close(mut self) {
        if self.ring.blocks > 1 {
            for _ in 0..self.ring.stages {
                self.wait_empty();
            }
        }
    }
}

/// Uses the stages of a [`Ring`]. All 32 lanes make each call together.
#[derive(Clone, Copy)]
pub struct RingReader {
    ring: Ring,
    next: Position,
    oldest: Position,
    /// The block that this lane tells of a free stage.
    writer: u32,
}

impl RingReader {
    /// Waits until the next stage is filled, and gives its memory.
    #[inline(always)]
    #[track_caller]
    pub fn wait_full(&mut self) -> Shared<u8> {
        let Position { index, lap_parity } = self.next.step(&self.ring);
        self.ring.full(index).wait(lap_parity);
        self.ring.stage(index)
    }

    /// Passes by so many stages, which other warps use. This one has none. Those warps have waited for
    /// them all by the time that this one next waits.
    #[inline(always)]
    pub fn skip(&mut self, stages: u32) {
        let ahead = self.next.index + stages;
        let (laps, index) = (ahead / self.ring.stages, ahead % self.ring.stages);
        self.next = Position { index, lap_parity: self.next.lap_parity ^ (laps % 2) };
        self.oldest = self.next;
    }

    /// As [`wait_full`](Self::wait_full), for a stage that is handed back through the lease. That is
    /// quicker, and with a copy of the reader the stage can be leased again.
    #[inline(always)]
    #[track_caller]
    pub fn lease(&mut self) -> Lease {
        let empty = self.ring.empty(self.next.index);
        Lease { memory: self.wait_full(), empty }
    }

    /// Hands back the oldest stage that this warp still has, to every block that writes it.
    #[inline(always)]
    #[track_caller]
    pub fn release(&mut self) {
        let empty = self.ring.empty(self.oldest.step(&self.ring).index);
        warp::sync();
        if warp::lane() < self.ring.blocks {
            empty.arrive_in(self.writer);
        }
        // If the lanes met only at a loop's head, ptxas would take the loop for divergent.
        warp::sync();
    }
}

/// A stage that a warp has.
#[derive(Clone, Copy)]
pub struct Lease {
    /// Its memory.
    pub memory: Shared<u8>,
    empty: Mbarrier,
}

impl Lease {
    /// Stands for none, before the first.
    pub const NONE: Self =
        Lease { memory: Shared::from_address(0), empty: Mbarrier::at(Shared::from_address(0)) };

    /// Hands the stage back if it `is_due`. All 32 lanes call it together.
    #[inline(always)]
    #[track_caller]
    pub fn release_if(self, is_due: bool) {
        warp::sync();
        if is_due & (warp::lane() == 0) {
            self.empty.arrive();
        }
        warp::sync();
    }

    /// The same for a ring [across](Ring::across_cluster) all the `blocks` of its cluster.
    #[inline(always)]
    #[track_caller]
    pub fn release_across_if(self, blocks: u32, is_due: bool) {
        warp::sync();
        if is_due & (warp::lane() < blocks) {
            self.empty.arrive_in(warp::lane());
        }
        warp::sync();
    }
}
