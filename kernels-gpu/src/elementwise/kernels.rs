//! The entry points. `WIDTH` elements of the widest streamed type make 16 bytes.

use bytemuck::Pod;
use warpsmith_device::dispatch::WordType;
use warpsmith_device::{
    Bool, DType, Element, Float, Param, bf16, f16, kernel, packed, with_element,
};

use super::operations::mapped;
use super::{
    Binary, Integral, Locator, Operand, ThreadTile, Unary, Walk, convert, convert_integers,
    widen_bytes,
};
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
    pub(super) fn input(&self, index: u32) -> Locator<'_> {
        Locator::new(Param::of(self, &self.inputs).at(index))
    }

    #[inline(always)]
    pub(super) fn output(&self) -> Locator<'_> {
        Locator::new(Param::of(self, &self.output))
    }
}

/// Sets every element to the low bytes of `op`.
#[kernel(threads = THREADS, tiers = [Sm75],
    for (Bits, WIDTH, LANES) in [(u8, 8, 16), (u16, 8, 16), (u32, 4, 8), (u64, 2, 4)])]
pub fn fill<Bits: Pod, const WIDTH: usize, const LANES: usize>(p: &Map<u64, 0>) {
    let Some(tile) = ThreadTile::<WIDTH, LANES>::of_thread(&p.walk) else { return };
    tile.store(&p.output(), [low_bytes::<Bits>(p.op); LANES]);
}

/// Copies elements bit for bit.
#[kernel(threads = THREADS, min_blocks = 8, tiers = [Sm75],
    for (Bits, WIDTH, LANES) in [(u8, 8, 16), (u16, 8, 16), (u32, 4, 8), (u64, 2, 4)])]
pub fn copy<Bits: Pod, const WIDTH: usize, const LANES: usize>(p: &Map<(), 1>) {
    let Some(tile) = ThreadTile::<WIDTH, LANES>::of_thread(&p.walk) else { return };
    tile.store(&p.output(), tile.load::<Bits>(&p.input(0)).values());
}

/// Converts a float to another type, through f32.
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

/// Snake of `x`, `alpha` and `inv_beta`, the last two of type `P`: [`Program::SNAKE`](super::Program::SNAKE), compiled.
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

/// Replaces the first input by the third where the second, a mask, is true.
#[kernel(threads = THREADS, min_blocks = 8, tiers = [Sm75],
    for (Bits, WIDTH, LANES) in [(u8, 8, 16), (u16, 8, 16), (u32, 4, 8), (u64, 4, 4)])]
pub fn choose<Bits: Pod, const WIDTH: usize, const LANES: usize>(p: &Map<Constant, 3>) {
    let Some(tile) = ThreadTile::<WIDTH, LANES>::of_thread(&p.walk) else { return };
    let (otherwise, mask) = (tile.load::<Bits>(&p.input(0)), tile.load::<Bool>(&p.input(1)));
    let mut values = match p.op {
        Constant::Bits(bits) => [low_bytes(bits); LANES],
        Constant::None => tile.load(&p.input(2)).values(),
    };
    let (mask, otherwise) = (mask.values(), otherwise.values());
    for lane in 0..LANES {
        values[lane] = if mask[lane].get() { values[lane] } else { otherwise[lane] };
    }
    tile.store(&p.output(), values);
}

/// What stands in for the third input of [`choose`].
#[repr(u64)]
#[derive(Clone, Copy, Debug)]
pub enum Constant {
    /// Nothing: the input is read.
    None,
    /// The low bytes of this.
    Bits(u64),
}

/// Applies an [`Integral`] operation to integers or masks, for a result of any type.
#[kernel(threads = THREADS, min_blocks = 4, tiers = [Sm75], for (WIDTH, LANES) in [(4, 4)])]
pub fn integral<const WIDTH: usize, const LANES: usize>(p: &Map<Integral, 2>) {
    let Some(tile) = ThreadTile::<WIDTH, LANES>::of_thread(&p.walk) else { return };
    let values = p.op.apply(
        #[inline(always)]
        |index| {
            let input = p.input(index);
            match input.dtype().word_type() {
                WordType::U64 => tile.load(&input).values(),
                WordType::U32 => mapped(&tile.load::<i32>(&input).values(), i64::from),
                // No integer has two bytes.
                WordType::U8 | WordType::U16 => {
                    widen_bytes(&tile.load(&input).values(), input.dtype() == DType::Bool)
                }
            }
        },
    );
    let output = p.output();
    with_element!(output.dtype(), U => tile.store(&output, convert_integers::<U, LANES>(&values)));
}

/// The first bytes of a little-endian word.
#[inline(always)]
pub fn low_bytes<Bits: Pod>(word: u64) -> Bits {
    bytemuck::pod_read_unaligned(&word.to_le_bytes()[..size_of::<Bits>()])
}
