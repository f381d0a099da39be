//! Copies of a tile between global and shared memory, in aligned vectors.

use bytemuck::Pod;
use warpsmith_device::{Arch, Global, Shared, cp_async, thread};

use super::THREADS;
use crate::index::Divisor;

/// The size and alignment of the widest access.
pub const VECTOR_BYTES: u32 = 16;

pub(super) type Vector = [u32; 4];

/// Longer than any run.
const UNLIMITED: u32 = 1 << 30;

/// The elements in a vector.
pub(super) const fn width<T>() -> u32 {
    VECTOR_BYTES / size_of::<T>() as u32
}

/// How far `at` is past the start of its vector, in elements.
#[inline(always)]
fn skew<T>(at: Global<T>) -> u32 {
    at.address() as u32 % VECTOR_BYTES / size_of::<T>() as u32
}

/// A vector of `element(0)`, `element(1)`, and so on.
#[inline(always)]
fn pack<T: Pod>(element: impl Fn(u32) -> T) -> Vector {
    let mut vector = [0; 4];
    for i in 0..width::<T>() as usize {
        let value = element(i as u32);
        match size_of::<T>() {
            2 => vector[i / 2] |= u32::from(bytemuck::cast::<T, u16>(value)) << (i % 2 * 16),
            4 => vector[i] = bytemuck::cast(value),
            8 => [vector[2 * i], vector[2 * i + 1]] = bytemuck::cast(value),
            _ => unreachable!(),
        }
    }
    vector
}

/// The addresses from a view's first element to the end of its last. All of them can be read.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Span {
    start: u64,
    /// A vector that starts less than this past `start` ends inside the span.
    vector_starts: u64,
}

impl Span {
    /// The `len` elements from `first` on.
    pub fn new<T>(first: Global<T>, len: usize) -> Self {
        let bytes = (len * size_of::<T>()) as u64;
        Self {
            start: first.address(),
            vector_starts: (bytes + 1).saturating_sub(VECTOR_BYTES.into()),
        }
    }

    #[inline(always)]
    fn holds_vector<T>(&self, at: Global<T>) -> bool {
        at.address().wrapping_sub(self.start) < self.vector_starts
    }
}

/// The size of one tile's patch.
#[derive(Clone, Copy, Debug)]
pub struct Runs {
    /// How many runs there are.
    pub count: u32,
    /// The elements in each.
    pub len: u32,
}

/// What a tile writes of each run, where tiles overlap so as to meet on a boundary in memory.
#[derive(Clone, Copy, Debug)]
pub struct Claim {
    /// The boundaries are this many elements apart: a power of two, and at least a vector.
    pub grain: u32,
    /// Whether it writes the elements before the first boundary.
    pub head: bool,
    /// The most that it writes from there on.
    pub len: u32,
}

impl Claim {
    /// The whole of each run.
    #[inline(always)]
    pub fn all<T>() -> Self {
        Self { grain: width::<T>(), head: true, len: UNLIMITED }
    }
}

/// Evenly spaced runs of elements in global memory, at any alignment.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Patch {
    /// The distance between runs.
    pub pitch: u64,
    /// The distance between the elements of a run. Only a step of 1 is copied in vectors.
    pub step: u64,
    /// The distance between runs in shared memory. With a step of 1 it leaves the same remainder in
    /// a vector as `pitch`, so that a vector is aligned on both sides or on neither.
    pub shared_pitch: u32,
    /// How the threads share the vectors.
    pub strands: Strands,
}

/// A *strand* is a series of vectors at a constant distance, which a thread copies in a tight loop.
/// One starts at each of the first `across` vectors of each of the first `down` runs.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Strands {
    /// The strands that start in one run.
    pub across: Divisor,
    /// The runs in which strands start.
    pub down: u32,
    /// From one vector to the next: `down` runs, which keep the alignment, or else 0.
    pub run_step: u32,
    /// From one vector to the next: the elements of `across` vectors, or else 0.
    pub index_step: u32,
}

/// A vector's place in a [`Patch`].
#[derive(Clone, Copy)]
struct PatchCursor<T> {
    run: u32,
    /// Of its first element in the run. It is negative where the run starts inside the vector.
    index: i32,
    global: Global<T>,
    /// From the first element of the first run in shared memory.
    shared: u32,
}

impl Patch {
    /// Copies the runs at `from` to `buffer`, waits for the whole block, and returns the place of
    /// the first element. Each vector goes to `swizzle` of its place.
    ///
    /// The ends of a run come along with their whole vectors, except at the ends of `span`.
    #[inline(always)]
    pub fn stage<T: Pod>(
        &self,
        from: Global<T>,
        span: &Span,
        runs: Runs,
        buffer: Shared<T>,
        swizzle: impl Fn(Shared<T>) -> Shared<T>,
    ) -> Shared<T> {
        let packed = self.step == 1;
        let skew = |at| if packed { skew(at) } else { 0 };
        let first = buffer.add(skew(from));

        let copy = |PatchCursor { run, index, global, shared }: PatchCursor<T>| {
            let to = swizzle(first.add(shared));
            if packed & span.holds_vector(global) {
                return copy_vector(to.cast(), global.cast());
            }
            let start = from.add(u64::from(run) * self.pitch);
            to.cast().store(pack(|i| match i.wrapping_add_signed(index) {
                index if index < runs.len => {
                    start.add(u64::from(index) * self.step).load_readonly()
                }
                _ => T::zeroed(),
            }));
        };
        self.for_each_vector(from, runs, UNLIMITED, |start| -(skew(start) as i32), copy);

        if thread::tier() != Arch::Sm75 {
            cp_async::commit();
            cp_async::wait::<0>();
        }
        thread::sync_threads();
        first
    }

    /// Writes the `claim` of the runs at `to`, taking each element from `place(run, index)`.
    #[inline(always)]
    pub fn gather<T: Pod>(
        &self,
        to: Global<T>,
        runs: Runs,
        claim: Claim,
        place: impl Fn(u32, u32) -> Shared<T>,
    ) {
        self.write(to, runs, claim, &place, |at| {
            pack(|i| place(at.run, at.index as u32 + i).load())
        });
    }

    /// Writes the runs at `to` from those that [`stage`](Self::stage) left at `from`.
    #[inline(always)]
    pub fn unstage<T: Pod>(&self, to: Global<T>, runs: Runs, from: Shared<T>) {
        let place = |run: u32, index: u32| from.add(run * self.shared_pitch + index);
        self.write(to, runs, Claim::all::<T>(), place, |at| match from.add(at.shared) {
            at if at.address() % VECTOR_BYTES == 0 => at.cast().load(),
            at => pack(|i| at.add(i).load()),
        });
    }

    #[inline(always)]
    fn write<T: Pod>(
        &self,
        to: Global<T>,
        runs: Runs,
        claim: Claim,
        place: impl Fn(u32, u32) -> Shared<T>,
        vector_at: impl Fn(PatchCursor<T>) -> Vector,
    ) {
        let width = width::<T>();
        let head = |start: Global<T>| {
            (start.address() as u32 / size_of::<T>() as u32).wrapping_neg() & (claim.grain - 1)
        };
        let whole = Runs { len: (runs.len + 1).saturating_sub(width), ..runs };
        let store = |at: PatchCursor<T>| at.global.cast().store(vector_at(at));
        self.for_each_vector(to, whole, claim.len, |start| head(start) as i32, store);

        let aligned = (head(to) | self.pitch as u32) & (claim.grain - 1) == 0
            && runs.len.is_multiple_of(width);
        if aligned || !claim.head && runs.len + 1 >= claim.len + claim.grain {
            return;
        }
        // The heads and tails, an element per thread, so that no warp above had to diverge for them.
        let edge_bits = claim.grain.trailing_zeros() + 1;
        let mut item = thread::thread_idx();
        while item < runs.count << edge_bits {
            let (run, edge) = (item >> edge_bits, item & (2 * claim.grain - 1));
            let start = to.add(u64::from(run) * self.pitch);
            let head = head(start);
            let body = runs.len.saturating_sub(head) / width * width;
            let (index, claimed) =
                if edge < head { (edge, claim.head) } else { (edge + body, body < claim.len) };
            if claimed & (index < runs.len) {
                start.add(index).store(place(run, index).load());
            }
            item += THREADS;
        }
    }

    /// Visits this thread's share of the vectors that start before the end of a run. Those of the
    /// run at `start` are counted from `first_index(start)`, and cover at most `limit` elements.
    #[inline(always)]
    fn for_each_vector<T: Pod>(
        &self,
        first: Global<T>,
        runs: Runs,
        limit: u32,
        first_index: impl Fn(Global<T>) -> i32,
        visit: impl Fn(PatchCursor<T>),
    ) {
        let Strands { across, down, run_step, index_step } = self.strands;
        let global_step = u64::from(run_step) * self.pitch + u64::from(index_step);
        let shared_step = run_step * self.shared_pitch + index_step;

        let mut strand = thread::thread_idx();
        while strand < down * across.get() {
            let (run, vector) = across.div_rem(strand);
            let start = first.add(u64::from(run) * self.pitch);
            let index = first_index(start) + (vector * width::<T>()) as i32;
            let end = (first_index(start) + limit as i32).min(runs.len as i32);
            let shared = (run * self.shared_pitch).wrapping_add_signed(index);
            let mut at = PatchCursor { run, index, global: start.add(index), shared };
            while (at.run < runs.count) & (at.index < end) {
                visit(at);
                at = PatchCursor {
                    run: at.run + run_step,
                    index: at.index + index_step as i32,
                    global: at.global.add(global_step),
                    shared: at.shared.wrapping_add(shared_step),
                };
            }
            strand += THREADS;
        }
    }
}

/// Turing has no `cp.async`, and so little bandwidth that one load per thread saturates it.
#[inline(always)]
fn copy_vector(to: Shared<Vector>, from: Global<Vector>) {
    if thread::tier() == Arch::Sm75 {
        to.store(from.load_readonly());
    } else {
        cp_async::copy::<_, VECTOR_BYTES>(to, from, VECTOR_BYTES);
    }
}
