//! Running sums down many columns, in one pass.
//!
//! A block walks down a band of neighbouring lines. In each step its threads stand in groups one below
//! the other, and each takes a few rows, so that enough loads are in flight.

use core::array::from_fn;

use warpsmith_device::dispatch::FloatType;
use warpsmith_device::{Float, Shared, bf16, f16, kernel, opaque, thread};

use super::{Fold, PACK, Params, Running};

const THREADS: u32 = 256;
const GROUPS: u32 = THREADS / BAND_PACKS;

/// The width of a band.
pub const BAND_PACKS: u32 = 16;

/// For an inner axis of whole, aligned packs. `packs` counts the bands along it, and a thread takes
/// `ROWS` at a time.
#[kernel(threads = THREADS, min_blocks = 2, shared = 2 * THREADS * 16, tiers = [Sm80], for (T, ROWS) in [(f32, 8), (f16, 12), (bf16, 12)])]
pub fn bands<T: Float, const ROWS: usize>(p: &Params) {
    let (outer, band) = p.packs.div_rem(thread::block_idx_x().into());
    let (group, pack) = (thread::thread_idx() / BAND_PACKS, thread::thread_idx() % BAND_PACKS);
    let column = (band * u64::from(BAND_PACKS) + u64::from(pack)) * PACK as u64;
    let (step_rows, own_rows) = (u64::from(GROUPS) * ROWS as u64, u64::from(group) * ROWS as u64);
    let offset = |top: u64| (outer * p.len + top + own_rows) * p.inner + column;
    let inside = |top: u64| {
        if column < p.inner {
            p.len.saturating_sub(top + own_rows).min(ROWS as u64) as u32
        } else {
            0
        }
    };

    let mut running = [Running::new(Fold::Sum, 0.0); PACK];
    let (mut top, mut turn, mut next) = (0, 0, load::<T, ROWS>(p, offset(0), inside(0)));
    while top < p.len {
        let held = next;
        next = load::<T, ROWS>(p, offset(top + step_rows), inside(top + step_rows));
        // The steps take turns in two tables, which spares a second barrier.
        let totals = Shared::<[f32; PACK]>::base().add(turn * THREADS + pack);
        totals
            .add(group * BAND_PACKS)
            .store(held.iter().fold([0.0; PACK], |sums, &row| add(sums, widen::<T>(row))));
        thread::sync_threads();
        let (mut sums, mut all) = ([0.0; PACK], [0.0; PACK]);
        for other in 0..GROUPS {
            sums = if other == group { all } else { sums };
            all = add(all, totals.add(other * BAND_PACKS).load());
        }
        let (mut to, count) = (p.y.cast::<T>().add(offset(top)), opaque(inside(top)));
        for row in 0..ROWS {
            sums = add(sums, widen::<T>(held[row]));
            if (row as u32) < count {
                to.store_array(T::narrow(add(from_fn(|i| running[i].get()), sums)));
            }
            to = to.stepped(p.inner * size_of::<T>() as u64);
        }
        (0..PACK).for_each(|i| running[i].absorb(all[i]));
        (top, turn) = (top + step_rows, 1 - turn);
    }
}

/// A pack as it is loaded. Halves fill only two of the words.
type Words = [u32; PACK];

/// The first `count` of a thread's rows, and zeros.
#[inline(always)]
fn load<T: Float, const ROWS: usize>(p: &Params, offset: u64, count: u32) -> [Words; ROWS] {
    let (mut from, mut rows) = (p.x.cast::<T>().add(offset), [[0; PACK]; ROWS]);
    let count = opaque(count);
    for row in 0..ROWS {
        let [mut a, mut b, mut c, mut d] = [0; PACK];
        match T::FLOAT_TYPE {
            _ if row as u32 >= count => {}
            FloatType::F16 | FloatType::BF16 => [a, b] = from.cast().load(),
            FloatType::F32 => [a, b, c, d] = from.cast().load(),
        }
        (rows[row], from) = ([a, b, c, d], from.stepped(p.inner * size_of::<T>() as u64));
    }
    rows
}

#[inline(always)]
fn widen<T: Float>(words: Words) -> [f32; PACK] {
    T::widen(if size_of::<T>() == 2 {
        bytemuck::cast([words[0], words[1]])
    } else {
        bytemuck::cast(words)
    })
}

#[inline(always)]
fn add(a: [f32; PACK], b: [f32; PACK]) -> [f32; PACK] {
    from_fn(|i| a[i] + b[i])
}
