//! The matrix instructions. Their inputs are small integers, so that every sum is exact.

use bytemuck::must_cast;
use warpsmith_device::tma::{self, Swizzle};
use warpsmith_device::wgmma::{self, Accumulator, Descriptor};
use warpsmith_device::{Float, Shared, bf16, f16, kernel, mma, thread};

use super::{Params, THREADS};

/// The shared memory that holds wgmma's operands.
pub const OPERAND_BYTES: u32 = 64 << 10;

/// A row of 16 bytes for each thread, in no simple order.
#[inline(always)]
fn scattered_row() -> Shared<u8> {
    Shared::base().add(thread::thread_idx() * 37 % THREADS * 16)
}

/// Every form of `ldmatrix`.
#[kernel(threads = THREADS, shared = 16 * THREADS, tiers = [Sm75, Sm80])]
pub fn conform_ldmatrix(p: &Params) {
    p.fill_shared(16 * THREADS);
    thread::sync_threads();
    let row = scattered_row();
    p.record_all(0, mma::load_matrices::<1, false>(row));
    p.record_all(1, mma::load_matrices::<1, true>(row));
    p.record_all(2, mma::load_matrices::<2, false>(row));
    p.record_all(4, mma::load_matrices::<2, true>(row));
    p.record_all(6, mma::load_matrices::<4, false>(row));
    p.record_all(10, mma::load_matrices::<4, true>(row));
}

/// Every form of `stmatrix`.
#[kernel(threads = THREADS, shared = 96 * THREADS, tiers = [Sm90a])]
pub fn conform_stmatrix(p: &Params) {
    p.fill_shared(96 * THREADS);
    thread::sync_threads();
    let row = |part: u32| scattered_row().add(part * 16 * THREADS);
    let [a, b, c, d] = p.operand(7);
    mma::store_matrices::<1, false>(row(0), [a]);
    mma::store_matrices::<1, true>(row(1), [a]);
    mma::store_matrices::<2, false>(row(2), [a, b]);
    mma::store_matrices::<2, true>(row(3), [a, b]);
    mma::store_matrices::<4, false>(row(4), [a, b, c, d]);
    mma::store_matrices::<4, true>(row(5), [a, b, c, d]);
    thread::sync_threads();
    p.record_shared(Shared::base(), 96 * THREADS);
}

#[inline(always)]
fn two_products<T: Float>(p: &Params) {
    let mut sums = [1.0, 2.0, 3.0, thread::thread_idx() as f32];
    mma::m16n8::<T>(&mut sums, p.operand(0), p.operand(4));
    mma::m16n8::<T>(&mut sums, p.operand(1), p.operand(5));
    p.record_all::<4>(0, must_cast(sums));
}

/// `mma.sync` on f16, which sm_75 does in two steps.
#[kernel(threads = THREADS, tiers = [Sm75, Sm80])]
pub fn conform_mma_f16(p: &Params) {
    two_products::<f16>(p);
}

/// `mma.sync` on the types that came with sm_80.
#[kernel(threads = THREADS, tiers = [Sm80], for T in [bf16, f32])]
pub fn conform_mma<T: Float>(p: &Params) {
    two_products::<T>(p);
}

/// From a start, the leading and the stride offset, and a [`Swizzle`] as a number.
#[inline(always)]
fn descriptor([start, leading, stride, swizzle]: [u32; 4]) -> Descriptor {
    let swizzle = match swizzle {
        0 => Swizzle::None,
        1 => Swizzle::Bytes32,
        2 => Swizzle::Bytes64,
        _ => Swizzle::Bytes128,
    };
    Descriptor::new(Shared::base().add(start), leading, stride, swizzle)
}

/// One product that overwrites its accumulator and one, with A in registers, that adds to it. The
/// arguments are the descriptors of A and of B.
#[kernel(
    threads = THREADS,
    shared = OPERAND_BYTES,
    tiers = [Sm90a],
    for (T, N, A_MN, B_MN) in [
        (f16, 8, false, false),
        (bf16, 256, false, false),
        (f16, 144, false, true),
        (bf16, 16, true, false),
        (bf16, 128, true, true),
        (f32, 48, false, false),
    ],
)]
pub fn conform_wgmma<T: Float, const N: usize, const A_MN: bool, const B_MN: bool>(p: &Params) {
    let [a, b]: [[u32; 4]; 2] = must_cast(p.args);
    let (a, b, registers) = (descriptor(a), descriptor(b), p.operand(1));
    p.fill_shared(OPERAND_BYTES);
    tma::fence_shared();
    thread::sync_threads();

    let mut sums = Accumulator::<N>::ZERO;
    sums.fragments()[0] = [7.0; 4];
    wgmma::fence();
    sums.multiply::<T, A_MN, B_MN>(a, b, false);
    wgmma::commit();
    sums.multiply_registers::<T, B_MN>(registers, b, true);
    wgmma::commit();
    wgmma::wait::<0>();

    let to = p.output.cast::<[f32; 4]>().add(thread::thread_idx());
    let fragments = sums.fragments();
    for index in 0..N / 8 {
        to.add(index as u32 * THREADS).store(fragments[index]);
    }
}
