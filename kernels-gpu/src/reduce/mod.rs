//! One pass of a reduction: a value for each piece of each line.

use warpsmith_device::math::{fma, max_nan, min_nan};
use warpsmith_device::{DType, Float, Global, bf16, f16, grid, kernel, thread};

use crate::staged::range::{SHRINK, regrown};
use crate::staged::{BLOCKS, Line, LineSource, THREADS, Tile, Tiling};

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
    /// Each sum is divided by this, without overflowing first, before it is rounded; 0 for none.
    pub divisor: f32,
    /// The index at which each value first occurs; null if it is not wanted.
    pub indices: Global<i64>,
}

/// The parameters of [`pass`].
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Params<T> {
    /// The input.
    pub source: LineSource<T>,
    /// If the input is the values of an earlier pass, the indices that go with them; else null.
    pub earlier_indices: Global<i64>,
    /// The tiles.
    pub tiling: Tiling,
    /// The output.
    pub results: Results,
}

/// Reduces each line of this block's tile.
#[kernel(threads = THREADS, min_blocks = BLOCKS, tiers = [Sm75, Sm80, Sm90a], for T in [f32, f16, bf16], for Op in [Sum, Max, Min])]
pub fn pass<T: Float, Op: Reducer>(p: &Params<T>) {
    let (tile, results) = (p.tiling.tile(thread::block_idx_x()), &p.results);
    grid::release_next();
    grid::wait_for_previous();
    let staged = tile.stage(&p.source);

    let first_slot = tile.offset(p.tiling.along.tiles.get().into(), tile.along.number.into());
    tile.for_each_line(staged, |line, number| {
        let (mut mine, mut best_group) = (Op::IDENTITY, 0);
        line.for_each_group(Op::IDENTITY, Op::combine, |part, group| {
            let next = Op::combine(mine, part);
            if (next != mine) & !mine.is_nan() {
                best_group = group;
            }
            mine = next;
        });
        let value = match Op::SELECTS || results.divisor == 0.0 {
            true => line.team.reduce_one(mine, Op::combine),
            false => divided_sum(&line, mine, results.divisor),
        };

        let (slot, writes) =
            (first_slot + u64::from(number), (line.team.member == 0) & (line.len != 0));
        if Op::SELECTS && !results.indices.is_null() {
            let index = find(&line, value, mine, best_group);
            if writes {
                results.indices.add(slot).store(original_index(p, &tile, number, index));
            }
        }
        if writes {
            store::<T>(results, slot, value);
        }
    });
}

/// The sum of `line` over `divisor`, of which this thread has summed `mine`. A shrunk sum goes along
/// in case that overflows; alone it would round tiny values.
#[inline(always)]
fn divided_sum<T: Float>(line: &Line<T>, mine: f32, divisor: f32) -> f32 {
    let shrunk = match mine.is_finite() {
        true => mine * SHRINK,
        false => line.fold(0.0, |sum, x| fma(x, SHRINK, sum), Sum::combine),
    };
    let [plain, shrunk] = line.team.reduce([mine, shrunk], |a, b| [a[0] + b[0], a[1] + b[1]]);
    let mean = plain / divisor;
    if mean.is_finite() { mean } else { regrown(0.0, shrunk / divisor, 1.0 / SHRINK) }
}

/// Where element `index` of the tile's line `number` was in the line of the first pass.
#[inline(always)]
fn original_index<T>(p: &Params<T>, tile: &Tile<'_>, number: u32, index: u32) -> i64 {
    let index = tile.along.start + u64::from(index);
    if p.earlier_indices.is_null() {
        return index as i64;
    }
    let (outer, inner) = p.tiling.width.div_rem(number);
    let line = outer * p.tiling.along.tile * p.tiling.width.get() + inner;
    p.earlier_indices.add(tile.offset(p.tiling.along.len, index)).add(line).load()
}

/// The first index of `value` in `line`. This thread's own result is `mine`, first met in `group`;
/// if that is the identity, so is the line's first element.
#[inline(always)]
fn find<T: Float>(line: &Line<T>, value: f32, mine: f32, group: u32) -> u32 {
    // A line that holds a NaN reduces to one.
    let matches = |x: f32| (x == value) | x.is_nan();
    let found = matches(mine) & (line.len != 0);
    line.team
        .reduce_one(if found { line.find_in_group(group, matches) } else { u32::MAX }, u32::min)
}

/// An input of f32 may be the partial results for any type; others have only their own.
#[inline(always)]
fn store<T: Float>(results: &Results, slot: u64, value: f32) {
    let is = |dtype| (T::DTYPE == dtype || T::DTYPE == DType::F32) && results.dtype == dtype;
    if is(DType::F16) {
        results.values.cast::<f16>().add(slot).store(Float::from_f32(value));
    } else if is(DType::BF16) {
        results.values.cast::<bf16>().add(slot).store(Float::from_f32(value));
    } else {
        results.values.cast().add(slot).store(value);
    }
}
