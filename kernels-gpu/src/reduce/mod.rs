//! One pass of a reduction: a value for each piece of each line.

use warpsmith_device::math::{max_nan, min_nan};
use warpsmith_device::{DType, Float, Global, bf16, f16, kernel};

use crate::tile::{BLOCKS, Line, Source, THREADS, Tiling};

/// An associative and commutative operation.
pub trait Reducer {
    /// The result for no elements.
    const IDENTITY: f32;
    /// The result is one of the elements, and so has a position.
    const SELECTS: bool;

    /// The operation.
    fn combine(a: f32, b: f32) -> f32;
}

macro_rules! reducers {
    ($($(#[$doc:meta])* $name:ident = $identity:expr, $combine:expr, selects = $selects:literal;)*) => {$(
        $(#[$doc])*
        pub struct $name;

        impl Reducer for $name {
            const IDENTITY: f32 = $identity;
            const SELECTS: bool = $selects;

            #[inline(always)]
            fn combine(a: f32, b: f32) -> f32 {
                $combine(a, b)
            }
        }
    )*};
}

reducers! {
    /// The sum.
    Sum = 0.0, core::ops::Add::add, selects = false;
    /// The largest value, or NaN.
    Max = f32::NEG_INFINITY, max_nan, selects = true;
    /// The smallest value, or NaN.
    Min = f32::INFINITY, min_nan, selects = true;
}

/// Where a pass writes: contiguous arrays of `[outer, pieces, inner]`.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Results {
    /// The values, of type `dtype`.
    pub values: Global<u8>,
    /// f32 except in the last pass.
    pub dtype: DType,
    /// Each value is divided by this before it is rounded.
    pub divisor: f32,
    /// The index at which each value first occurs; null if it is not wanted.
    pub indices: Global<i64>,
}

/// The parameters of [`pass`].
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Params<T> {
    /// The input.
    pub source: Source<T>,
    /// If the input is the values of an earlier pass, the indices that go with them; else null.
    pub earlier_indices: Global<i64>,
    /// The tiles.
    pub tiling: Tiling,
    /// The output.
    pub results: Results,
}

/// Reduces each line of this block's tile.
#[kernel(threads = THREADS, min_blocks = BLOCKS, tiers = [Sm75, Sm80], for T in [f32, f16, bf16], for Op in [Sum, Max, Min])]
pub fn pass<T: Float, Op: Reducer>(p: &Params<T>) {
    let (Tiling { along, inner: across, .. }, results) = (&p.tiling, &p.results);
    let tile = p.tiling.tile();
    let staged = tile.stage(&p.source);

    tile.for_each_line(staged, |line, [outer, inner]| {
        let mine = line.fold(Op::IDENTITY, |x, _| x, Op::combine);
        let value = line.team.reduce_one(mine, Op::combine);

        let writes = (line.team.member == 0) & (line.len != 0);
        let piece = outer * u64::from(along.tiles.get()) + u64::from(tile.along.number);
        let slot = piece * across.len + inner;
        if writes {
            store(results, slot, value);
        }

        if Op::SELECTS && !results.indices.is_null() {
            let index = tile.along.start + u64::from(find(&line, value, mine));
            if writes {
                let earlier = p.earlier_indices.add((outer * along.len + index) * across.len + inner);
                let index = if p.earlier_indices.is_null() { index as i64 } else { earlier.load() };
                results.indices.add(slot).store(index);
            }
        }
    });
}

/// The first index of `value` in `line`. Only the threads whose own result is that value search.
#[inline(always)]
fn find<T: Float>(line: &Line<T>, value: f32, mine: f32) -> u32 {
    // A line that holds a NaN reduces to one.
    let matches = |x: f32| (x == value) | x.is_nan();
    let mut first = u32::MAX;
    if matches(mine) {
        first = line.fold(first, |x, index| if matches(x) { index } else { u32::MAX }, u32::min);
    }
    line.team.reduce_one(first, u32::min)
}

#[inline(always)]
fn store(results: &Results, slot: u64, mut value: f32) {
    if results.divisor != 1.0 {
        value /= results.divisor;
    }
    match results.dtype {
        DType::F16 => results.values.cast().add(slot).store(f16::from_f32(value)),
        DType::BF16 => results.values.cast().add(slot).store(bf16::from_f32(value)),
        _ => results.values.cast().add(slot).store(value),
    }
}
