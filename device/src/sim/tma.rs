//! The bulk copy engine: tiled and linear copies between global and shared memory.
//!
//! A load stamps its destination when it is issued and signals its mbarrier as late as possible, so
//! any access in between is a race. A store reaches global memory only when its thread exits.

use std::collections::VecDeque;

use super::fault::{Checked, require};
use super::history::Use;
use super::mbarrier::Signal;
use super::order::{Agent, Time, View};
use super::scheduler::execute;
use super::shared::{Mode, in_block};
use super::state::{Cluster, IN_FLIGHT};
use crate::Arch;
use crate::tma::{PixelWalk, TensorMapSpec, TmaElement};

const CHUNK: usize = 16;

/// Sixteen bytes of shared memory, the first `valid` of which have a counterpart in global memory.
#[derive(Clone, Copy)]
struct Chunk {
    shared: u32,
    global: u64,
    valid: usize,
}

fn check_corner(map: &TensorMapSpec, corner: &[i32]) -> Checked {
    let (rank, given) = (map.rank, corner.len());
    require!(given == rank, IllegalInstruction, "{given} coordinates for a map of rank {rank}");
    let start = i64::from(corner[0]) * map.element.size() as i64;
    require!(start % 16 == 0, Misaligned, "a TMA tile starts at byte {start} of its row");
    Ok(())
}

/// The chunks of the tile of `map` at `corner`, when it lies at `shared`.
fn tile(map: &TensorMapSpec, corner: &[i32], shared: u32) -> Checked<Vec<Chunk>> {
    check_corner(map, corner)?;
    require!(map.walk.is_none(), IllegalInstruction, "a tiled copy with a map of pixels");
    let place = |mut rest: u32| {
        let mut at = [0; 5];
        for axis in 1..map.rank {
            at[axis] = i64::from(corner[axis]) + i64::from(rest % map.tile[axis]);
            rest /= map.tile[axis];
        }
        at
    };
    rows(map, corner[0], (0..map.tile[1..map.rank].iter().product()).map(place), shared)
}

/// As [`tile`], for a map with a walk.
fn pixels(map: &TensorMapSpec, at: [i32; 4], shift: [u8; 2], shared: u32) -> Checked<Vec<Chunk>> {
    check_corner(map, &at)?;
    require!(map.walk.is_some(), IllegalInstruction, "a copy of pixels with a tiled map");
    let PixelWalk { first, overhang, steps } = map.walk.expect("tested above");
    let span = |axis: usize| {
        i64::from(first[axis])..map.shape[1 + axis] as i64 + i64::from(overhang[axis])
    };
    let start = [at[1], at[2], at[3]].map(i64::from);
    let is_on_walk = (0..2).all(|axis| span(axis).contains(&start[axis]));
    require!(is_on_walk, IllegalInstruction, "a copy of pixels starts beside its walk, at {at:?}");
    let walk = std::iter::successors(Some(start), |&[x, y, image]| {
        let (right, below) = (x + i64::from(steps[0]), y + i64::from(steps[1]));
        Some(match (span(0).contains(&right), span(1).contains(&below)) {
            (true, _) => [right, y, image],
            (false, true) => [span(0).start, below, image],
            (false, false) => [span(0).start, span(1).start, image + 1],
        })
    });
    let read =
        |[x, y, image]: [i64; 3]| [0, x + i64::from(shift[0]), y + i64::from(shift[1]), image, 0];
    rows(map, at[0], walk.take(map.tile[1] as usize).map(read), shared)
}

/// The chunks of rows that start at element `first`, and lie at these places on the other axes.
fn rows(
    map: &TensorMapSpec,
    first: i32,
    places: impl Iterator<Item = [i64; 5]>,
    shared: u32,
) -> Checked<Vec<Chunk>> {
    require!(shared.is_multiple_of(128), Misaligned, "a TMA tile must be aligned to 128 bytes");
    let element = map.element.size() as i64;
    let start = i64::from(first) * element;
    let (row_bytes, row_end) = (map.tile[0] * element as u32, map.shape[0] as i64 * element);
    let mut chunks = Vec::new();
    for (row, at) in (0..).zip(places) {
        let (mut base, mut inside) = (map.address, true);
        for (axis, &position) in at.iter().enumerate().take(map.rank).skip(1) {
            inside &= (0..map.shape[axis] as i64).contains(&position);
            base = base.wrapping_add((position as u64).wrapping_mul(map.strides[axis]));
        }
        chunks.extend((0..row_bytes).step_by(CHUNK).map(|offset| {
            let column = start + i64::from(offset);
            let valid = if inside && column >= 0 { (row_end - column).clamp(0, 16) } else { 0 };
            Chunk {
                shared: map.swizzle.apply(shared + row * row_bytes + offset),
                global: base.wrapping_add_signed(column),
                valid: valid as usize,
            }
        }));
    }
    Ok(chunks)
}

/// What a load does to an f32 of a TF32 map: it rounds to nearest, ties to even.
fn round_to_tf32(bits: u32) -> u32 {
    match f32::from_bits(bits).is_nan() {
        true => 0x7fff_e000,
        false => (bits + 0xfff + (bits >> 13 & 1)) & !0x1fff,
    }
}

fn line(shared: u32, global: u64, bytes: u32) -> Checked<Vec<Chunk>> {
    require!(bytes.is_multiple_of(16), Misaligned, "a bulk copy of {bytes} bytes, not 16 times n");
    let chunk = |at| Chunk { shared: shared + at, global: global + u64::from(at), valid: CHUNK };
    Ok((0..bytes).step_by(CHUNK).map(chunk).collect())
}

/// One thread's bulk stores.
pub(super) struct BulkStores {
    engine: Agent,
    /// The time of each committed group whose reads have not been waited for.
    reading: VecDeque<Time>,
    uncommitted: bool,
    /// The data on its way to global memory, with its address.
    writing: Vec<(u64, [u8; CHUNK])>,
}

impl Cluster<'_> {
    /// Loads into the block that `barrier` is in. `place` maps every shared address.
    fn bulk_load(
        &mut self,
        chunks: &[Chunk],
        element: TmaElement,
        barrier: u32,
        place: impl Fn(u32) -> u32,
    ) -> Checked {
        let barrier = self.find_mbarrier(place(barrier))?;
        let engine = self.copy_engine(barrier);
        for chunk in chunks {
            let mut words = [0u32; CHUNK / 4];
            if chunk.valid > 0 {
                self.read_global(chunk.global, chunk.valid, CHUNK, Use::BulkLoad, engine)?;
                let to = words.as_mut_ptr().cast();
                // SAFETY: the source was checked, and `valid` is at most `CHUNK`.
                unsafe { (chunk.global as *const u8).copy_to(to, chunk.valid) };
            }
            if element == TmaElement::Tf32 {
                words = words.map(round_to_tf32);
            }
            let span = self.span(place(chunk.shared), CHUNK, CHUNK)?;
            let target = self.access(span, Mode::Write, self.current, engine)?;
            target.copy_from_slice(bytemuck::bytes_of(&words));
        }
        self.complete_later(barrier, Signal::Bytes((chunks.len() * CHUNK) as u32));
        Ok(())
    }

    fn bulk_stores(&mut self) -> &mut BulkStores {
        let stores = self.thread().stores.take().unwrap_or_else(|| {
            Box::new(BulkStores {
                engine: self.new_engine("a bulk store"),
                reading: VecDeque::new(),
                uncommitted: false,
                writing: Vec::new(),
            })
        });
        self.thread().stores.insert(stores)
    }

    fn bulk_store(&mut self, chunks: &[Chunk]) -> Checked {
        self.require_tier(Arch::Sm90a, "a bulk copy")?;
        let engine = self.bulk_stores().engine;
        for chunk in chunks {
            let span = self.span(chunk.shared, CHUNK, CHUNK)?;
            // The hardware clips whole chunks only: one that a row ends in is written in full.
            if chunk.valid > 0 {
                let source = self.access(span, Mode::AsyncRead, self.current, engine)?;
                let data: [u8; CHUNK] = bytemuck::pod_read_unaligned(source);
                // No primitive waits for the write, so it stays in flight until the kernel ends.
                self.write_global(chunk.global, &data, Use::BulkStore, IN_FLIGHT)?;
                self.bulk_stores().writing.push((chunk.global, data));
            }
        }
        self.bulk_stores().uncommitted = true;
        Ok(())
    }

    /// At a thread's exit its stores must have read their source, which goes with the block.
    pub(super) fn finish_bulk_stores(&mut self) -> Checked {
        let Some(stores) = self.thread().stores.take() else { return Ok(()) };
        let done = !stores.uncommitted && stores.reading.iter().all(|&time| time == 0);
        require!(done, Race, "the thread exits without waiting for its bulk stores");
        for (address, data) in stores.writing {
            // SAFETY: the destination was checked when the store was issued.
            unsafe { (address as *mut [u8; CHUNK]).write(data) };
        }
        Ok(())
    }
}

/// `cp.async.bulk.prefetch.tensor`, which moves nothing that a kernel can see.
#[track_caller]
pub(crate) fn prefetch_tile(map: u64, corner: &[i32]) {
    execute(|cluster| check_corner(&cluster.tensor_map(map)?, corner));
}

/// `cp.async.bulk.tensor` from global to shared memory.
#[track_caller]
pub(crate) fn load_tile(
    destination: u32,
    map: u64,
    corner: &[i32],
    barrier: u32,
    multicast: Option<u16>,
) {
    execute(|cluster| {
        let map = cluster.tensor_map(map)?;
        let chunks = tile(&map, corner, destination)?;
        deliver(cluster, &chunks, map.element, barrier, multicast)
    });
}

/// The same in its im2col mode.
#[track_caller]
pub(crate) fn load_pixels(
    destination: u32,
    map: u64,
    at: [i32; 4],
    shift: [u8; 2],
    barrier: u32,
    multicast: Option<u16>,
) {
    execute(|cluster| {
        let map = cluster.tensor_map(map)?;
        let chunks = pixels(&map, at, shift, destination)?;
        deliver(cluster, &chunks, map.element, barrier, multicast)
    });
}

/// Loads into this block, or into each that has its bit in `multicast`.
fn deliver(
    cluster: &mut Cluster,
    chunks: &[Chunk],
    element: TmaElement,
    barrier: u32,
    multicast: Option<u16>,
) -> Checked {
    let Some(mask) = multicast else {
        return cluster.bulk_load(chunks, element, barrier, |address| address);
    };
    let size = cluster.launch.cluster;
    let fits = mask != 0 && u32::from(mask) >> size == 0;
    require!(fits, IllegalInstruction, "multicast to {mask:#b} in a cluster of {size}");
    (0..size).filter(|rank| mask >> rank & 1 == 1).try_for_each(|rank| {
        cluster.bulk_load(chunks, element, barrier, |address| in_block(address, rank))
    })
}

/// `cp.async.bulk.tensor` from shared to global memory.
#[track_caller]
pub(crate) fn store_tile(source: u32, map: u64, corner: &[i32]) {
    execute(|cluster| {
        let forward = corner.iter().all(|&coordinate| coordinate >= 0);
        require!(forward, IllegalInstruction, "a TMA store at negative coordinates {corner:?}");
        cluster.bulk_store(&tile(&cluster.tensor_map(map)?, corner, source)?)
    });
}

/// `cp.async.bulk` from global to shared memory.
#[track_caller]
pub(crate) fn load_bytes(destination: u32, source: u64, bytes: u32, barrier: u32) {
    execute(|cluster| {
        let chunks = line(destination, source, bytes)?;
        cluster.bulk_load(&chunks, TmaElement::Bits32, barrier, |address| address)
    });
}

/// `cp.async.bulk` from shared to global memory.
#[track_caller]
pub(crate) fn store_bytes(destination: u64, source: u32, bytes: u32) {
    execute(|cluster| cluster.bulk_store(&line(source, destination, bytes)?));
}

/// `cp.async.bulk.commit_group`.
#[track_caller]
pub(crate) fn commit() {
    execute(|cluster| {
        let now = cluster.tick();
        let stores = cluster.bulk_stores();
        // An empty group counts, but has nothing to wait for.
        let time = if std::mem::take(&mut stores.uncommitted) { now } else { 0 };
        stores.reading.push_back(time);
        cluster.require_tier(Arch::Sm90a, "a bulk copy")
    });
}

/// `cp.async.bulk.wait_group.read`: all but the `pending` latest groups have read their source.
#[track_caller]
pub(crate) fn wait(pending: u32) {
    execute(|cluster| {
        let Some(stores) = &mut cluster.thread().stores else { return Ok(()) };
        let done = stores.reading.len().saturating_sub(pending as usize);
        if let Some(time) = stores.reading.drain(..done).max() {
            let read = View::of(stores.engine, time);
            cluster.acquire(cluster.current, &read);
        }
        Ok(())
    });
}
