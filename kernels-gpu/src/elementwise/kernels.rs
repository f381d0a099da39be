//! The entry points. `WIDTH` elements of the widest streamed type make 16 bytes.

use bytemuck::Pod;
use warpsmith_device::dispatch::ElementType;
use warpsmith_device::{DType, Element, Float, Param, Shared, bf16, f16, kernel, packed, thread};

use super::{Binary, Locator, Machine, Operand, Program, Step, ThreadTile, Unary, Walk, convert};
use crate::math::sin_up_to_sign_each;

/// The threads of a block, for all the kernels here.
pub const THREADS: u32 = 128;

/// The parameters of a kernel with `N` inputs.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Map<Op, const N: usize> {
    /// How the positions are dealt out.
    pub walk: Walk,
    /// Where the results go. It may be the very same view as an input.
    pub output: Operand,
    /// The inputs, broadcast to the output's shape.
    pub inputs: [Operand; N],
    /// What to compute.
    pub op: Op,
}

impl<Op, const N: usize> Map<Op, N> {
    #[inline(always)]
    fn input(&self, index: u32) -> Locator<'_> {
        Locator::new(Param::of(self, &self.inputs).at(index))
    }

    #[inline(always)]
    fn output(&self) -> Locator<'_> {
        Locator::new(Param::of(self, &self.output))
    }
}

/// Sets every element to the low bytes of `op`.
#[kernel(threads = THREADS, tiers = [Sm75],
    for (Bits, WIDTH, LANES) in [(u16, 8, 16), (u32, 4, 8), (u64, 2, 4)])]
pub fn fill<Bits: Pod, const WIDTH: usize, const LANES: usize>(p: &Map<u64, 0>) {
    let Some(tile) = ThreadTile::<WIDTH, LANES>::of_thread(&p.walk) else { return };
    let value: Bits = bytemuck::pod_read_unaligned(&p.op.to_le_bytes()[..size_of::<Bits>()]);
    tile.store(&p.output(), [value; LANES]);
}

/// Copies elements bit for bit.
#[kernel(threads = THREADS, min_blocks = 8, tiers = [Sm75],
    for (Bits, WIDTH, LANES) in [(u16, 8, 16), (u32, 4, 8), (u64, 2, 4)])]
pub fn copy<Bits: Pod, const WIDTH: usize, const LANES: usize>(p: &Map<(), 1>) {
    let Some(tile) = ThreadTile::<WIDTH, LANES>::of_thread(&p.walk) else { return };
    tile.store(&p.output(), tile.load::<Bits>(&p.input(0)).values());
}

/// Converts between two types, through f32.
#[kernel(threads = THREADS, min_blocks = 8, tiers = [Sm75, Sm80], for (T, U, WIDTH, LANES) in [
    (f32, f16, 4, 16), (f32, bf16, 4, 16), (f32, i32, 4, 8), (f32, i64, 2, 8),
    (f16, f32, 4, 16), (f16, bf16, 8, 16), (f16, i32, 4, 16), (f16, i64, 2, 8),
    (bf16, f32, 4, 16), (bf16, f16, 8, 16), (bf16, i32, 4, 16), (bf16, i64, 2, 8),
])]
pub fn cast<T: Float, U: Element, const WIDTH: usize, const LANES: usize>(p: &Map<(), 1>) {
    let Some(tile) = ThreadTile::<WIDTH, LANES>::of_thread(&p.walk) else { return };
    tile.store(&p.output(), convert::<U, LANES>(tile.load::<T>(&p.input(0)).widen()));
}

/// Applies a [`Unary`] operation.
#[kernel(threads = THREADS, min_blocks = 8, tiers = [Sm75, Sm80],
    for (T, WIDTH, LANES) in [(f32, 4, 8), (f16, 8, 16), (bf16, 8, 16)])]
pub fn unary<T: Float, const WIDTH: usize, const LANES: usize>(p: &Map<Unary, 1>) {
    let Some(tile) = ThreadTile::<WIDTH, LANES>::of_thread(&p.walk) else { return };
    let mut values = tile.load::<T>(&p.input(0)).widen();
    p.op.apply(&mut values);
    tile.store(&p.output(), T::narrow(values));
}

/// Applies a [`Binary`] operation.
#[kernel(threads = THREADS, min_blocks = 8, tiers = [Sm75, Sm80],
    for (T, WIDTH, LANES) in [(f32, 4, 8), (f16, 8, 16), (bf16, 8, 16)])]
pub fn binary<T: Float, const WIDTH: usize, const LANES: usize>(p: &Map<Binary, 2>) {
    let Some(tile) = ThreadTile::<WIDTH, LANES>::of_thread(&p.walk) else { return };
    let (lhs, rhs) = (tile.load::<T>(&p.input(0)), tile.load::<T>(&p.input(1)));
    let results = match p.op {
        Binary::Add => packed::add(lhs.values(), rhs.values()),
        Binary::Sub => packed::sub(lhs.values(), rhs.values()),
        Binary::Mul => packed::mul(lhs.values(), rhs.values()),
        op => {
            let mut values = lhs.widen();
            op.apply(&mut values, &rhs.widen());
            T::narrow(values)
        }
    };
    tile.store(&p.output(), results);
}

/// Snake of `x`, `alpha` and `inv_beta`, the last two of type `P`: [`Program::SNAKE`], compiled.
#[kernel(threads = THREADS, min_blocks = 8, tiers = [Sm75, Sm80], for (T, P, WIDTH, LANES) in [
    (f32, f32, 4, 8), (f16, f16, 8, 16), (f16, f32, 8, 16), (bf16, bf16, 8, 16), (bf16, f32, 8, 16),
])]
pub fn snake<T: Float, P: Float, const WIDTH: usize, const LANES: usize>(p: &Map<(), 3>) {
    let Some(tile) = ThreadTile::<WIDTH, LANES>::of_thread(&p.walk) else { return };
    let input = p.input(0);
    let x = tile.load::<T>(&input);
    // On 16-bit elements the sine leaves the warps too little time to wait for memory. A megabyte
    // ahead is far enough to hide that wait, and fits the smallest L2.
    if size_of::<T>() == 2 {
        tile.prefetch::<T>(&input, &p.walk, 1 << 19);
    }
    let mut y = tile.load::<P>(&p.input(1)).widen();
    // Widening `x` twice keeps it in half the registers meanwhile.
    Binary::Mul.apply(&mut y, &x.widen());
    sin_up_to_sign_each(&mut y);
    Unary::Sqr {}.apply(&mut y);
    Binary::Mul.apply(&mut y, &tile.load::<P>(&p.input(2)).widen());
    Binary::Add.apply(&mut y, &x.widen());
    tile.store(&p.output(), T::narrow(y));
}

/// The width of a pack in [`fused`]: 16 bytes of f32, the widest type that it may meet.
pub const FUSED_WIDTH: usize = 4;
/// The elements that a thread of [`fused`] takes through each step.
pub const FUSED_LANES: usize = 16;
/// The shared memory that [`fused`] needs for each slot of its program.
pub const SLOT_BYTES: u32 = THREADS * size_of::<[f32; FUSED_LANES]>() as u32;

/// The parameters of [`fused`].
pub type FusedMap = Map<Program, { Program::MAX_INPUTS }>;
const _: () = assert!(size_of::<FusedMap>() <= 4096, "the limit on a kernel's parameters");

/// Interprets a [`Program`]. All threads take the same steps, so no branch diverges.
#[kernel(threads = THREADS, min_blocks = 8, tiers = [Sm75, Sm80])]
pub fn fused(p: &FusedMap) {
    let Some(tile) = ThreadTile::of_thread(&p.walk) else { return };
    let slots = Shared::base().add(thread::thread_idx());
    // Each step waits for its own input. With 16-bit elements that leaves too few bytes in flight.
    p.op.for_each_later_input(|index| {
        let input = p.input(index);
        if input.dtype() != DType::F32 {
            tile.prefetch::<u16>(&input, &p.walk, 0);
        }
    });
    let values = p.op.run(&mut Thread { p, tile: &tile, slots });
    let output = p.output();
    if output.dtype() == DType::F32 {
        return tile.store(&output, values);
    }
    let bits: [u16; FUSED_LANES] = match output.dtype().element_type() {
        ElementType::F16 => bytemuck::cast(f16::narrow(values)),
        // f32 has left above, and a program takes no integers.
        ElementType::BF16 | ElementType::F32 | ElementType::I32 | ElementType::I64 => {
            bytemuck::cast(bf16::narrow(values))
        }
    };
    tile.store(&output, bits);
}

/// The 16-byte accesses that move a slot.
const QUADS: usize = FUSED_LANES / 4;

/// One thread of [`fused`]. Its slots are private columns of shared memory, so it needs no barrier.
struct Thread<'a> {
    p: &'a FusedMap,
    tile: &'a ThreadTile<FUSED_WIDTH, FUSED_LANES>,
    slots: Shared<[f32; 4]>,
}

impl Thread<'_> {
    #[inline(always)]
    fn quad(&self, slot: u32, quad: usize) -> Shared<[f32; 4]> {
        self.slots.add((slot * QUADS as u32 + quad as u32) * THREADS)
    }
}

impl Machine<FUSED_LANES> for Thread<'_> {
    #[inline(always)]
    fn step(&self, index: u32) -> Step {
        Program::step_of(Param::of(self.p, &self.p.op), index)
    }

    #[inline(always)]
    fn input(&self, index: u32) -> [f32; FUSED_LANES] {
        let input = self.p.input(index);
        if input.dtype() == DType::F32 {
            return self.tile.load(&input).values();
        }
        let bits = self.tile.load::<u16>(&input).values();
        match input.dtype().element_type() {
            ElementType::F16 => f16::widen(bytemuck::cast(bits)),
            // f32 has left above, and a program takes no integers.
            ElementType::BF16 | ElementType::F32 | ElementType::I32 | ElementType::I64 => {
                bf16::widen(bytemuck::cast(bits))
            }
        }
    }

    #[inline(always)]
    fn slot(&self, index: u32) -> [f32; FUSED_LANES] {
        let mut quads = [[0.0; 4]; QUADS];
        for quad in 0..QUADS {
            quads[quad] = self.quad(index, quad).load();
        }
        bytemuck::cast(quads)
    }

    #[inline(always)]
    fn save(&mut self, index: u32, values: &[f32; FUSED_LANES]) {
        let quads: [[f32; 4]; QUADS] = bytemuck::cast(*values);
        for quad in 0..QUADS {
            self.quad(index, quad).store(quads[quad]);
        }
    }
}
