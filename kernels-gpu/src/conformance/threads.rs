//! The primitives of every tier: positions, memory, barriers, shuffles, atomics and arithmetic.

use bytemuck::{Pod, must_cast};
use warpsmith_device::{
    Float, Param, Shared, atomic, bf16, f16, kernel, math, packed, thread, warp,
};

use super::{Params, THREADS};

/// Every coordinate of every thread of a three-dimensional grid, and an indexed parameter.
#[kernel(threads = 40, tiers = [Sm75, Sm80])]
pub fn conform_positions(p: &Params) {
    let [x, y, z] = [thread::block_idx_x(), thread::block_idx_y(), thread::block_idx_z()];
    let [width, height, depth] = [thread::grid_dim_x(), thread::grid_dim_y(), thread::grid_dim_z()];
    let index = ((z * height + y) * width + x) * thread::block_dim() + thread::thread_idx();
    let argument = Param::of(p, &p.args).at(index % 8).load();
    p.output.add(8 * index).store_array([x, y, z, width, height, depth, warp::lane(), argument]);
}

/// Reverses a row of `T`s on its way through shared memory, into the output's `part`.
#[inline(always)]
fn reverse<T: Pod>(p: &Params, part: u32) {
    let (index, tile) = (thread::thread_idx(), Shared::<T>::base());
    let from = p.input.cast::<T>().add(index);
    tile.add(index).store(match index % 4 {
        0 => from.load(),
        1 => from.load_readonly(),
        2 => from.load_often(),
        _ => from.load_fresh(),
    });
    thread::sync_threads();
    let to = p.output.add(part * 8 * THREADS).cast::<T>();
    to.add(index).store(tile.add(THREADS - 1 - index).load());
    thread::sync_threads();
}

/// Loads and stores of every width.
#[kernel(threads = THREADS, shared = 32 * THREADS, tiers = [Sm75, Sm80])]
pub fn conform_memory(p: &Params) {
    reverse::<u8>(p, 0);
    reverse::<u16>(p, 1);
    reverse::<u32>(p, 2);
    reverse::<u64>(p, 3);
    reverse::<[u32; 4]>(p, 4);
    reverse::<[u32; 8]>(p, 5);
}

/// Shuffles, votes, and a hand-over within each warp and then from two warps to two others.
#[kernel(threads = THREADS, shared = 4 * THREADS, tiers = [Sm75, Sm80])]
pub fn conform_exchanges(p: &Params) {
    let (index, value) = (thread::thread_idx(), p.operand::<u32>(0));
    p.record(0, warp::shuffle(value, p.operand(1)));
    p.record(1, warp::shuffle_xor(value, 5));
    p.record(2, warp::ballot(value % 3 == 0));
    p.record(3, warp::uniform_index());

    let slots = Shared::<u32>::base();
    slots.add(index).store(value);
    warp::sync();
    p.record(4, slots.add(index ^ 31).load());
    if index < 64 {
        thread::barrier_arrive(1 + index / 32, 64);
    } else {
        thread::barrier_sync(index / 32 - 1, 64);
        p.record(5, slots.add(index - 64).load());
    }
}

/// A sum by atomic additions, and one by the last block to finish.
#[kernel(threads = THREADS, shared = 4, tiers = [Sm75, Sm80])]
pub fn conform_atomics(p: &Params) {
    let (blocks, is_last) = (thread::grid_dim_x(), Shared::<u32>::base());
    let value = p.operand(thread::block_idx_x());
    atomic::fetch_add(p.output, value);
    p.record(1, value);
    thread::sync_threads();
    if thread::thread_idx() == 0 {
        is_last.store(atomic::arrive_is_last(p.output.add(1), blocks).into());
    }
    thread::sync_threads();
    if is_last.load() == 1 {
        let column = p.output.add(thread::thread_idx());
        let part = |block| column.add((blocks + block) * THREADS).load_fresh();
        column.add(THREADS).store((0..blocks).map(part).fold(0, u32::wrapping_add));
    }
}

/// The bits of `x`, all NaNs being one.
#[inline(always)]
fn bits(x: f32) -> u32 {
    if x.is_nan() { u32::MAX } else { x.to_bits() }
}

/// Records eleven rows: conversions of `a` and `b` to `T`, and arithmetic on two pairs of `T`.
#[inline(always)]
fn halves<T: Float>(p: &Params, first_row: u32, [a, b]: [f32; 2], [x, y]: [[T; 2]; 2]) {
    let pairs = [T::narrow([a, b]), x, packed::add(x, y), packed::sub(x, y), packed::mul(x, y)];
    for index in 0..pairs.len() {
        let [low, high] = T::widen(pairs[index]);
        p.record_all(first_row + 2 * index as u32, [bits(low), bits(high)]);
    }
    p.record(first_row + 10, bits(T::from_f32(a).to_f32()));
}

/// The arithmetic whose result is defined to the bit.
#[kernel(threads = THREADS, tiers = [Sm75, Sm80])]
pub fn conform_arithmetic(p: &Params) {
    let [a, b, c, d]: [f32; 4] = p.operand(thread::block_idx_x());
    p.record(0, bits(math::fma(a, b, c)));
    p.record(1, bits(math::sqrt(a)));
    p.record(2, bits(a / b));
    p.record(3, bits(math::max_nan(a, b)));
    p.record(4, bits(math::min_nan(a, b)));
    p.record(5, bits(math::round_tf32(a)));
    halves::<f16>(p, 6, [a, b], must_cast([c, d]));
    halves::<bf16>(p, 17, [a, b], must_cast([c, d]));
}
