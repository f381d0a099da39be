//! The asynchronous copies, mbarriers and clusters.

use warpsmith_device::{
    Mbarrier, Param, Shared, cluster, cp_async, grid, kernel, rolled, thread, tma, warp, wgmma,
};

use super::{Params, THREADS};

/// The room for a tile at the start of shared memory. The mbarriers follow it.
pub const TILE_BYTES: u32 = 8 << 10;

const SHARED_BYTES: u32 = TILE_BYTES + 64;

#[inline(always)]
fn mbarrier(index: u32) -> Mbarrier {
    Mbarrier::at(Shared::base().add(TILE_BYTES / 8 + index))
}

/// Initialises the first mbarriers for the whole cluster.
#[inline(always)]
fn init_mbarriers<const N: usize>(arrivals: [u32; N]) {
    if thread::thread_idx() == 0 {
        for index in 0..N {
            mbarrier(index as u32).init(arrivals[index]);
        }
        Mbarrier::publish_init();
    }
    warp::sync();
    cluster::arrive_relaxed();
    cluster::wait();
}

/// Copies a row of `BYTES`-byte pieces to `offset`, with every possible count of valid bytes.
#[inline(always)]
fn copy_row<const BYTES: u32>(p: &Params, offset: u32) {
    let index = thread::thread_idx();
    let (to, from) = (Shared::<u8>::base().add(offset), p.input.cast::<u8>());
    cp_async::copy::<u8, BYTES>(
        to.add(index * BYTES),
        from.add(index * BYTES),
        index % (BYTES + 1),
    );
}

/// `cp.async` of each size, with zero fill, in groups.
#[kernel(threads = THREADS, shared = TILE_BYTES, tiers = [Sm80])]
pub fn conform_cp_async(p: &Params) {
    copy_row::<16>(p, 0);
    cp_async::commit();
    copy_row::<8>(p, 16 * THREADS);
    copy_row::<4>(p, 24 * THREADS);
    cp_async::commit();
    cp_async::wait::<1>();
    p.record(8, Shared::<u32>::base().add(4 * thread::thread_idx()).load());
    cp_async::wait::<0>();
    thread::sync_threads();
    p.record_shared(Shared::base(), 28 * THREADS);
}

/// `cp.async` that completes on an mbarrier.
#[kernel(threads = THREADS, shared = SHARED_BYTES, tiers = [Sm90a])]
pub fn conform_cp_async_arrival(p: &Params) {
    init_mbarriers([THREADS]);
    copy_row::<16>(p, 0);
    cp_async::arrive_when_done(mbarrier(0));
    mbarrier(0).wait(0);
    p.record_shared(Shared::base(), 16 * THREADS);
}

/// The corner of a tile, from the first arguments.
#[inline(always)]
fn corner<const RANK: usize>(p: &Params) -> [i32; RANK] {
    core::array::from_fn(|axis| p.args[axis] as i32)
}

/// Loads a tile of `args[5]` bytes to the offset `args[6]`.
#[kernel(threads = THREADS, shared = SHARED_BYTES, tiers = [Sm90a], for RANK in [1, 2, 3, 4, 5])]
pub fn conform_tma_load<const RANK: usize>(p: &Params) {
    let (map, bytes, tile) = (Param::of(p, &p.map), p.args[5], Shared::base().add(p.args[6]));
    init_mbarriers([1]);
    if warp::uniform_index() == 0 && warp::elect() {
        tma::prefetch_map(map);
        mbarrier(0).arrive_expecting(bytes);
        tma::load(tile, map, corner::<RANK>(p), mbarrier(0));
    }
    mbarrier(0).wait(0);
    p.record_shared(tile, bytes);
}

/// As [`conform_tma_load`], for pixels that are shifted by the low bytes of `args[4]`.
#[kernel(threads = THREADS, shared = SHARED_BYTES, tiers = [Sm90a])]
pub fn conform_tma_pixels(p: &Params) {
    let (bytes, shift) = (p.args[5], [p.args[4] as u8, (p.args[4] >> 8) as u8]);
    init_mbarriers([1]);
    if warp::uniform_index() == 0 && warp::elect() {
        mbarrier(0).arrive_expecting(bytes);
        tma::load_pixels(Shared::base(), Param::of(p, &p.map), corner(p), shift, mbarrier(0), None);
    }
    mbarrier(0).wait(0);
    p.record_shared(Shared::base(), bytes);
}

/// Stores a tile from the offset `args[6]`.
#[kernel(threads = THREADS, shared = TILE_BYTES, tiers = [Sm90a], for RANK in [1, 2, 3, 4, 5])]
pub fn conform_tma_store<const RANK: usize>(p: &Params) {
    p.fill_shared(TILE_BYTES);
    tma::fence_shared();
    thread::sync_threads();
    if thread::thread_idx() == 0 {
        tma::store(Param::of(p, &p.map), corner::<RANK>(p), Shared::base().add(p.args[6]));
        tma::commit_stores();
        tma::wait_stores::<0>();
    }
}

/// In a cluster of two, each block loads one half of the tile's room for both.
#[kernel(threads = THREADS, shared = SHARED_BYTES, tiers = [Sm90a])]
pub fn conform_multicast(p: &Params) {
    init_mbarriers([1]);
    if thread::thread_idx() == 0 {
        let half = Shared::base().add(cluster::rank() * TILE_BYTES / 2);
        mbarrier(0).arrive_expecting(TILE_BYTES);
        let at = [0, 3 * thread::block_idx_x() as i32];
        let policy = tma::CachePolicy::EvictFirst;
        tma::load_with(half, Param::of(p, &p.map), at, mbarrier(0), Some(0b11), policy);
    }
    mbarrier(0).wait(0);
    p.record_shared(Shared::base(), TILE_BYTES);
    cluster::sync();
}

/// In a cluster of four, blocks write, read and signal their neighbours' shared memory.
#[kernel(threads = THREADS, shared = SHARED_BYTES, tiers = [Sm90a])]
pub fn conform_cluster(p: &Params) {
    let (rank, slot) = (cluster::rank(), Shared::<[u32; 2]>::base().add(thread::thread_idx()));
    init_mbarriers([THREADS]);
    cluster::store((rank + 1) % 4, slot, p.operand(thread::block_idx_x()));
    cluster::sync();
    p.record(0, rank);
    p.record(1, warp::elect().into());
    p.record_all(2, slot.load());
    p.record_all(4, cluster::load((rank + 2) % 4, slot));
    mbarrier(0).arrive_in((rank + 2) % 4);
    mbarrier(0).wait(0);
    // The mbarrier alone makes it safe to exit, but compute-sanitizer only credits this.
    cluster::sync();
}

/// A producer warpgroup and a consumer pass rows through a ring of two stages, by bulk copies.
#[kernel(threads = 2 * THREADS, min_blocks = 2, shared = SHARED_BYTES, tiers = [Sm90a])]
pub fn conform_pipeline(p: &Params) {
    const ROWS: u32 = 9;
    const ROW_BYTES: u32 = 4 * THREADS;
    let stage = |row: u32| Shared::<u8>::base().add(row % 2 * ROW_BYTES);
    let (full, empty) = (|row: u32| mbarrier(row % 2), |row: u32| mbarrier(2 + row % 2));
    let index = thread::thread_idx();
    init_mbarriers([1, 1, THREADS, THREADS]);
    grid::wait_for_previous();
    grid::release_next();
    if index >= THREADS {
        wgmma::shrink_registers::<40>();
        if index == THREADS {
            for row in rolled(0..ROWS) {
                empty(row).wait((row / 2 + 1) % 2);
                full(row).arrive_expecting(ROW_BYTES);
                tma::load_bytes(
                    stage(row),
                    p.input.add(row * THREADS).cast(),
                    ROW_BYTES,
                    full(row),
                );
            }
        }
    } else {
        wgmma::grow_registers::<216>();
        for row in rolled(0..ROWS) {
            full(row).wait(row / 2 % 2);
            let word = stage(row).cast::<u32>().add(index);
            word.store(word.load() ^ index);
            tma::fence_shared();
            thread::barrier_sync(1, THREADS);
            if index == 0 {
                tma::store_bytes(p.output.add(row * THREADS).cast(), stage(row), ROW_BYTES);
                tma::commit_stores();
                tma::wait_stores::<0>();
            }
            empty(row).arrive();
        }
    }
}
