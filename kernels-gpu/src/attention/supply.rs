//! What the loading warpgroup of Hopper's attention hands to the others, through two rings.
//!
//! One has the *tiles*: their queries, and the index arithmetic that would hold up a warpgroup that
//! multiplies. The other has the keys and values of the *steps*, in the order of use: each step's values
//! come after the next step's keys. Zeros stand in for the values before the first step, and for the keys
//! after the last.

use core::marker::PhantomData;
use core::mem::replace;

use warpsmith_device::tma;
use warpsmith_device::{
    Arch, Float, Global, Param, Shared, cp_async, grid, opaque, rolled, thread, warp, wgmma,
};
use warpsmith_tile::{Ring, RingReader, RingWriter, RowAddresses, SharedLayout, SharedTile};

use super::HopperParams;
use super::params::{Cache, Params};
use super::work::{Walk, Work};

/// The rows of a warpgroup.
pub const GROUP_ROWS: u32 = 64;

/// The keys that the copy engine takes at a time from blocks of `block_len`; 1 if it takes none.
pub const fn run_keys(block_len: usize) -> u32 {
    match block_len.trailing_zeros() {
        0..3 => 1,
        3 => 8,
        _ => 16,
    }
}

pub(super) const GROUP_WARPS: u32 = wgmma::THREADS / warp::SIZE;

/// How the keys, or the values, of a step lie in shared memory.
#[inline(always)]
pub const fn step_layout<T: Float>(keys: u32, head_size: u32) -> SharedLayout<T> {
    SharedLayout::new(keys, head_size)
}

/// The rings, for head sizes up to `HEAD`, steps of `KEYS`, and `GROUPS` warpgroups that multiply.
pub(super) struct Supply<T, const HEAD: usize, const KEYS: usize, const GROUPS: u32> {
    tiles: Ring,
    steps: Ring,
    element: PhantomData<T>,
}

impl<T: Float, const HEAD: usize, const KEYS: usize, const GROUPS: u32>
    Supply<T, HEAD, KEYS, GROUPS>
{
    const QUERIES: SharedLayout<T> = SharedLayout::new(GROUPS * GROUP_ROWS, HEAD as u32);
    const STEP: SharedLayout<T> = step_layout(KEYS as u32, HEAD as u32);
    const TILE_BYTES: u32 = Tile::bytes(Self::QUERIES);

    /// For the stages of both rings. The rest is for their barriers.
    const ROOM: u32 = Arch::Sm90a.max_shared_bytes() - 1024;
    /// A second tile, if that leaves room for the keys and values of two steps.
    const TILE_STAGES: u32 =
        1 + (2 * Self::TILE_BYTES + 4 * Self::STEP.bytes() <= Self::ROOM) as u32;
    const STEP_STAGES: u32 =
        (Self::ROOM - Self::TILE_STAGES * Self::TILE_BYTES) / Self::STEP.bytes();
    pub const SHARED_BYTES: u32 =
        Self::ROOM + (Self::TILE_STAGES + Self::STEP_STAGES) * Ring::BARRIER_BYTES;

    /// Every thread of the block calls it.
    #[inline(always)]
    pub fn open(p: &Params) -> Self {
        let (memory, barriers) = (Shared::base(), Shared::base().add(Self::ROOM));
        let tiles = Ring::new(memory, Self::TILE_STAGES, Self::TILE_BYTES, barriers);
        let steps = Ring::new(
            memory.add(Self::TILE_STAGES * Self::TILE_BYTES),
            Self::STEP_STAGES,
            Self::STEP.bytes(),
            barriers.add(Self::TILE_STAGES * Ring::BARRIER_BYTES),
        );
        // A thread arrives on a tile for its stores, and again for its copies.
        tiles.open(2 * wgmma::THREADS, GROUPS * GROUP_WARPS);
        steps.open(if p.is_paged() { wgmma::THREADS } else { 1 }, GROUPS * GROUP_WARPS);
        Supply { tiles, steps, element: PhantomData }
    }

    /// A multiplying warp's ends of the rings.
    #[inline(always)]
    pub fn readers(&self, p: &Params) -> (Tiles<T>, Steps<T>) {
        let steps =
            Steps { stages: self.steps.reader(), layout: Self::STEP, is_paged: p.is_paged() };
        (Tiles { stages: self.tiles.reader(), layout: Self::QUERIES }, steps)
    }

    /// All that a warp of the loading warpgroup does. It has few registers, so the parts ask for
    /// the thread's place anew, and nothing that follows from it is kept through the loops.
    #[inline(always)]
    pub fn load(&self, launch: &HopperParams, warp: u32) {
        let (p, mut tiles, mut steps) = (&launch.common, self.tiles.writer(), self.steps.writer());
        let loads_steps = p.is_paged() || warp == 0;
        if (launch.run_keys > 1 || !p.is_paged()) && warp == 0 && warp::elect() {
            (0..2u32)
                .for_each(|which| tma::prefetch_map(Param::of(launch, &launch.maps).at(which)));
        }
        let mut previous = Source::NOWHERE;
        grid::wait_for_previous();
        for number in p.schedule.own_numbers() {
            let mut work = Work::new(p, number, KEYS as u32, launch.run_keys);
            // A step before the first key weighs nothing.
            work.walk.steps = work.walk.steps.max(1);
            Self::load_tile(&work, &mut tiles);
            let Work { cache, walk, .. } = work;
            for step in rolled(0..if loads_steps { walk.steps } else { 0 }) {
                let step =
                    Self::find(launch, &cache, walk.first_key(step, KEYS as u32), walk.length);
                Self::load_pair(launch, &mut steps, step, replace(&mut previous, step));
            }
        }
        if loads_steps {
            Self::load_pair(launch, &mut steps, Source::NOWHERE, previous);
        }
        cp_async::commit();
        cp_async::wait::<0>();
    }

    /// A tile's rows may be of several heads, so they are gathered.
    #[inline(always)]
    fn load_tile(work: &Work, stages: &mut RingWriter) {
        let (stage, full) = stages.wait_empty();
        let tile = Tile { stage, layout: Self::QUERIES };
        // From the last warp down, for the first also loads the steps.
        let warp = warp::uniform_index();
        let mut top = (GROUP_WARPS - 1 - warp) * warp::SIZE;
        while top < GROUPS * GROUP_ROWS {
            let queries = Self::QUERIES.at(stage).rows(top, warp::SIZE);
            queries.start_joint_gather(warp::SIZE, work.p.q.form.len, |row| work.query(top + row));
            let row = top + opaque(warp::lane());
            tile.destination(row).store(work.destination::<T>(row).address());
            top += wgmma::THREADS;
        }
        if warp == 1 && warp::elect() {
            work.walk.store(tile.walk_words());
        }
        cp_async::arrive_when_done(full);
        full.arrive();
        warp::sync();
    }

    /// The first key of the run that this thread copies, which may lie past the step.
    #[inline(always)]
    fn own_run(launch: &HopperParams) -> u32 {
        let thread = opaque(thread::thread_idx());
        (thread % warp::SIZE * GROUP_WARPS + thread / warp::SIZE) * launch.run_keys
    }

    /// Looks up this thread's share of a step, once for its keys and its values.
    #[inline(always)]
    fn find(launch: &HopperParams, cache: &Cache, first_key: i32, length: i32) -> Source {
        let (p, head) = (&launch.common, cache.head);
        if !p.is_paged() {
            return Source { place: [cache.batch, head, first_key as u32], in_runs: false };
        }
        let in_runs =
            launch.run_keys > 1 && first_key >= cache.start && first_key + KEYS as i32 <= length;
        let row =
            if in_runs { Self::own_run(launch) } else { Self::STEP.row_to_find(wgmma::THREADS) };
        let key = first_key + row as i32;
        let place = cache.place(p, if row < KEYS as u32 && key < length { key } else { -1 });
        warp::sync();
        let [block, _, slot] = place.unwrap_or([Source::NO_BLOCK, head, 0]);
        Source { place: [block, head, slot], in_runs }
    }

    /// Loads the keys of one step, and then the values of another.
    #[inline(always)]
    fn load_pair(launch: &HopperParams, stages: &mut RingWriter, keys: Source, values: Source) {
        let (p, run) = (&launch.common, launch.run_keys);
        for which in rolled(0..2) {
            let (Source { place, in_runs }, tensor) =
                if which == 0 { (keys, p.k) } else { (values, p.v) };
            let (map, at) =
                (Param::of(launch, &launch.maps).at(which), [0, place[2], place[1], place[0]]);
            let (stage, full) = stages.wait_empty();
            let (tile, at): (_, [i32; 4]) = (Self::STEP.at(stage), bytemuck::cast(at));
            if !p.is_paged() {
                if warp::elect() {
                    full.arrive_expecting(Self::STEP.bytes());
                    tile.start_load(map, at, full);
                }
            } else if in_runs {
                let top = Self::own_run(launch);
                if top < KEYS as u32 {
                    full.arrive_expecting(Self::STEP.bytes() / KEYS as u32 * run);
                    tile.rows(top, run).start_load(map, at, full);
                } else {
                    full.arrive();
                }
            } else {
                let row =
                    if place[0] == Source::NO_BLOCK { Global::NULL } else { tensor.row(place) };
                tile.start_found(wgmma::THREADS, tensor.form.len, row);
                cp_async::arrive_when_done(full);
            }
            warp::sync();
        }
    }
}

/// Where a thread's share of a step's keys, or of its values, comes from. Those past the live length are zeros.
#[derive(Clone, Copy)]
struct Source {
    /// In the first three axes: of the whole step, or in a paged cache of the thread's run or row.
    place: [u32; 3],
    in_runs: bool,
}

impl Source {
    /// The engine takes it for a block before the first, and reads zeros.
    const NO_BLOCK: u32 = u32::MAX;

    const NOWHERE: Self = Source { place: [Self::NO_BLOCK, 0, 0], in_runs: false };
}

/// A stage of the tiles' ring: the queries, where each row's results go, and the walk.
pub(super) struct Tile<T> {
    stage: Shared<u8>,
    layout: SharedLayout<T>,
}

impl<T: Float> Tile<T> {
    const fn bytes(queries: SharedLayout<T>) -> u32 {
        (queries.bytes() + 8 * queries.shape()[0] + size_of::<Walk>() as u32).next_multiple_of(1024)
    }

    /// Those of one warpgroup.
    #[inline(always)]
    pub fn queries(&self, group: u32) -> SharedTile<T> {
        self.layout.at(self.stage).rows(group * GROUP_ROWS, GROUP_ROWS)
    }

    /// Those of a warp's rows, from `top` on.
    #[inline(always)]
    pub fn destinations(&self, top: u32) -> RowAddresses<16> {
        RowAddresses::from_fn(|row| Global::from_address(self.destination(top + row).load()))
    }

    /// It has a step at least.
    #[inline(always)]
    pub fn walk(&self) -> Walk {
        Walk::load(self.walk_words())
    }

    #[inline(always)]
    fn destination(&self, row: u32) -> Shared<u64> {
        self.stage.add(self.layout.bytes()).cast().add(row)
    }

    #[inline(always)]
    fn walk_words(&self) -> Shared<i32> {
        self.destination(self.layout.shape()[0]).cast()
    }
}

/// A multiplying warp's end of the tiles' ring.
pub(super) struct Tiles<T> {
    stages: RingReader,
    layout: SharedLayout<T>,
}

impl<T: Float> Tiles<T> {
    /// Waits for the next tile.
    #[inline(always)]
    pub fn next(&mut self) -> Tile<T> {
        let stage = self.stages.wait_full();
        tma::fence_shared();
        Tile { stage, layout: self.layout }
    }

    /// Hands it back.
    #[inline(always)]
    pub fn release(&mut self) {
        self.stages.release();
    }
}

/// A multiplying warp's end of the steps' ring.
pub(super) struct Steps<T> {
    stages: RingReader,
    layout: SharedLayout<T>,
    is_paged: bool,
}

impl<T: Float> Steps<T> {
    /// Waits for the next keys or values.
    #[inline(always)]
    pub fn next(&mut self) -> SharedTile<T> {
        let stage = self.stages.wait_full();
        if self.is_paged {
            tma::fence_shared();
        }
        self.layout.at(stage)
    }

    /// Hands back the oldest.
    #[inline(always)]
    pub fn release(&mut self) {
        self.stages.release();
    }
}
