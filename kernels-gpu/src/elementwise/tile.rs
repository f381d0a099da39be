//! How a thread reads and writes its share of the elements.
//!
//! A warp takes `32 * LANES` consecutive positions and deals them to its threads in one of two ways.
//! *Packed*, a thread gets runs of `WIDTH` neighbours, and each run is one wide access. *Striped*,
//! neighbours go to neighbouring threads, one narrow access each: this serves the first and last
//! warp, very short rows, and outputs whose rows are not aligned. An elementwise operation cannot
//! tell the two apart.

use core::marker::PhantomData;

use bytemuck::Pod;
use warpsmith_device::{Float, Global, opaque, thread};

use super::operand::{Locator, RowRest};

const WARP: u32 = 32;

/// How a launch deals its positions to warps.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Walk {
    /// The number of positions.
    pub len: u32,
    /// The first warp takes this many positions fewer, so that the others write whole cache lines.
    pub lead: u32,
    /// The output is made of aligned packs, and no row of an input is shorter than a pack.
    pub packed: bool,
}

/// One thread's `LANES` positions.
pub struct ThreadTile<const WIDTH: usize, const LANES: usize> {
    first: u32,
    /// Where the warp's positions end.
    end: u32,
    packed: bool,
}

impl<const WIDTH: usize, const LANES: usize> ThreadTile<WIDTH, LANES> {
    const PACKS: usize = LANES / WIDTH;
    /// From one pack of a thread to its next.
    const PACK_DISTANCE: u32 = WARP * WIDTH as u32;
    /// From a thread's first position to just after its last.
    const SPAN: u32 = (Self::PACKS as u32 - 1) * Self::PACK_DISTANCE + WIDTH as u32;

    /// The calling thread's tile, unless it has no position.
    #[inline(always)]
    pub fn of_thread(walk: &Walk) -> Option<Self> {
        Self::of(walk, thread::thread_idx())
    }

    /// The same, worked out again, so that its flag need not be held through a long loop.
    #[inline(always)]
    pub fn afresh(walk: &Walk) -> Option<Self> {
        Self::of(walk, opaque(thread::thread_idx()))
    }

    #[inline(always)]
    fn of(walk: &Walk, in_block: u32) -> Option<Self> {
        let thread = thread::block_idx_x() * thread::block_dim() + in_block;
        let (warp, lane) = (thread / WARP, thread % WARP);
        let per_warp = WARP * LANES as u32;
        let start = (warp * per_warp).saturating_sub(walk.lead);
        let end = ((warp + 1) * per_warp - walk.lead).min(walk.len);
        let packed = walk.packed && start + per_warp == end;
        let first = start + if packed { lane * WIDTH as u32 } else { lane };
        (first < end).then_some(ThreadTile { first, end, packed })
    }

    /// Starts reading the tile of `input`.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub fn load<T: Pod>(&self, input: &Locator) -> Loaded<T, LANES> {
        let mut loaded = Loaded { words: [0; 16], element: PhantomData };
        if !self.packed {
            let mut values = [T::zeroed(); LANES];
            self.for_each_stripe(input, |lane, at: Global<T>| values[lane] = at.load());
            loaded.put(0, values);
            return loaded;
        }

        // Mostly the whole tile lies in one row, and one look at the axes serves all its packs.
        let run = input.run_from(self.first);
        let at = input.base::<T>().add(run.offset);
        if run.len >= Self::SPAN && input.step() == 1 && Self::is_aligned(at) {
            for pack in 0..Self::PACKS {
                loaded.put(pack, at.add(pack as u32 * Self::PACK_DISTANCE).load_array::<WIDTH>());
            }
        } else if input.step() == 0 && input.row_len() >= Self::SPAN {
            loaded.put(0, self.load_repeated::<T>(input, run));
        } else {
            for pack in 0..Self::PACKS {
                self.load_pack(input, pack, &mut loaded);
            }
        }
        loaded
    }

    /// Has a warp's part of `input` brought to L2: the part `ahead` positions after this warp's own.
    #[inline(always)]
    pub fn prefetch<T: Pod>(&self, input: &Locator, walk: &Walk, ahead: u32) {
        // Each thread asks for `LANES` neighbours.
        let position = self.first + thread::thread_idx() % WARP * (LANES - WIDTH) as u32 + ahead;
        if self.packed && input.step() == 1 && position < walk.len {
            input.base::<T>().add(input.run_from(position).offset).prefetch();
        }
    }

    /// Reads a tile that meets one or two rows, each of which repeats a single element.
    #[inline(always)]
    fn load_repeated<T: Pod>(&self, input: &Locator, run: RowRest) -> [T; LANES] {
        let mut values = [input.base().add(run.offset).load(); LANES];
        if run.len < Self::SPAN {
            let next = input.base().add(input.run_from(self.first + run.len).offset).load();
            for lane in 0..LANES {
                if (lane / WIDTH) as u32 * Self::PACK_DISTANCE + (lane % WIDTH) as u32 >= run.len {
                    values[lane] = next;
                }
            }
        }
        values
    }

    /// Reads one pack, which may be misaligned, strided, or divided between two rows.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn load_pack<T: Pod>(&self, input: &Locator, pack: usize, loaded: &mut Loaded<T, LANES>) {
        let position = self.first + pack as u32 * Self::PACK_DISTANCE;
        let (base, step) = (input.base::<T>(), input.step());
        let run = input.run_from(position);
        let in_one_row = run.len >= WIDTH as u32;
        if in_one_row && step == 1 && Self::is_aligned(base.add(run.offset)) {
            return loaded.put(pack, base.add(run.offset).load_array::<WIDTH>());
        }
        // Where the pack would start if all of it were in the next row.
        let mut continued = run.offset;
        if !in_one_row {
            continued = input.run_from(position + run.len).offset.wrapping_sub(run.len * step);
        }
        let mut values = [T::zeroed(); WIDTH];
        for i in 0..WIDTH as u32 {
            let start = if i < run.len { run.offset } else { continued };
            values[i as usize] = base.add(start.wrapping_add(i * step)).load();
        }
        loaded.put(pack, values);
    }

    /// Writes the tile of `output`.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub fn store<T: Pod>(&self, output: &Locator, values: [T; LANES]) {
        if !self.packed {
            return self.for_each_stripe(output, |lane, at: Global<T>| at.store(values[lane]));
        }
        // Sized for the most packs that a tile can have; the spare entries are never computed.
        let mut positions = [0; LANES];
        for pack in 0..Self::PACKS {
            positions[pack] = self.first + pack as u32 * Self::PACK_DISTANCE;
        }
        let offsets = output.offsets(&positions);
        for pack in 0..Self::PACKS {
            let mut neighbours = [T::zeroed(); WIDTH];
            neighbours.copy_from_slice(&values[pack * WIDTH..][..WIDTH]);
            output.base::<T>().add(offsets[pack]).store_array(neighbours);
        }
    }

    /// Visits each striped lane. Lanes past the end repeat the last position: they load, compute and
    /// store the same value once more, which is cheaper than a test on every access.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn for_each_stripe<T>(&self, operand: &Locator, mut visit: impl FnMut(usize, Global<T>)) {
        // Positions are cheaper to compute again for each operand than to keep.
        let first = opaque(self.first);
        let last = first + (self.end - 1 - first) / WARP * WARP;
        for pack in 0..Self::PACKS {
            let mut positions = [0; WIDTH];
            for i in 0..WIDTH {
                positions[i] = last.min(first + (pack * WIDTH + i) as u32 * WARP);
            }
            let offsets = operand.offsets(&positions);
            for i in 0..WIDTH {
                visit(pack * WIDTH + i, operand.base::<T>().add(offsets[i]));
            }
        }
    }

    #[inline(always)]
    fn is_aligned<T>(at: Global<T>) -> bool {
        at.address().is_multiple_of(size_of::<[T; WIDTH]>().min(16) as u64)
    }
}

/// A tile's elements in the registers that their loads will fill.
///
/// Taking 16-bit values apart would wait for memory. Kept as whole words, they let the loads of the
/// next operand start first.
pub struct Loaded<T, const LANES: usize> {
    words: [u32; 16],
    element: PhantomData<T>,
}

impl<T: Pod, const LANES: usize> Loaded<T, LANES> {
    #[inline(always)]
    fn put<const WIDTH: usize>(&mut self, pack: usize, values: [T; WIDTH]) {
        let bytes = bytemuck::bytes_of(&values);
        let count = bytes.len() / 4;
        for word in 0..count {
            self.words[pack * count + word] = bytemuck::pod_read_unaligned(&bytes[4 * word..][..4]);
        }
    }

    /// The elements.
    #[inline(always)]
    pub fn values(&self) -> [T; LANES] {
        let mut words = self.words;
        // Else the optimiser would take the words apart where they are loaded.
        if size_of::<T>() < 4 {
            for word in &mut words[..size_of::<[T; LANES]>() / 4] {
                *word = opaque(*word);
            }
        }
        bytemuck::pod_read_unaligned(&bytemuck::bytes_of(&words)[..size_of::<[T; LANES]>()])
    }

    /// The elements, as f32.
    #[inline(always)]
    pub fn widen(&self) -> [f32; LANES]
    where
        T: Float,
    {
        T::widen(self.values())
    }
}
