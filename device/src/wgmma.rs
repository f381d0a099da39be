//! Asynchronous tensor-core products by a warpgroup: four warps that start at a multiple of four.
//! All 128 threads must make each call together. Needs sm_90a.
//!
//! The order is [`fence`], any number of products, [`commit`], and [`wait`] before an operand is
//! overwritten or the accumulator is read.

#[cfg(target_arch = "nvptx64")]
use crate::dispatch::FloatType;
use crate::{Float, Shared, tma::Swizzle};

/// Threads in a warpgroup.
pub const THREADS: u32 = 128;

/// Where an operand lies in shared memory, in terms of core matrices of 8 rows by 16 bytes.
#[derive(Clone, Copy)]
pub struct Descriptor {
    /// The start and the leading offset. Only this half changes as a kernel walks a tile.
    low: u32,
    high: u32,
}

impl Descriptor {
    /// An operand that starts at `start`. What the two byte offsets span depends on its layout:
    ///
    /// | Layout | `leading` | `stride` |
    /// |---|---|---|
    /// | K-major, swizzled | unused | 8 rows |
    /// | K-major, not swizzled | 16 bytes of K | 8 rows |
    /// | MN-major, swizzled | one swizzle width of M or N | 8 of K |
    /// | MN-major, not swizzled | 8 of K | 16 bytes of M or N |
    #[inline(always)]
    pub const fn new(start: Shared<u8>, leading: u32, stride: u32, swizzle: Swizzle) -> Self {
        let mode = (4 - swizzle as u32) % 4;
        Descriptor {
            low: (start.address() & 0x3ffff) >> 4 | (leading >> 4) << 16,
            high: stride >> 4 | mode << 30,
        }
    }

    /// The same layout, starting `bytes` further on: a multiple of 16.
    #[inline(always)]
    pub const fn advance(self, bytes: u32) -> Self {
        Descriptor { low: self.low + (bytes >> 4), high: self.high }
    }

    #[inline(always)]
    #[allow(dead_code, reason = "only the bodies of primitives call it")]
    const fn bits(self) -> u64 {
        (self.high as u64) << 32 | self.low as u64
    }
}

/// Expands `$product!` for the width `$n`, with that width's accumulator registers.
#[cfg(target_arch = "nvptx64")]
macro_rules! for_width {
    ($n:ident, $product:ident $args:tt) => {
        for_width!(@ $n, $product $args, [] 8 [0 1 2 3] 16 [4 5 6 7] 32 [8 9 10 11 12 13 14 15]
            48 [16 17 18 19 20 21 22 23] 64 [24 25 26 27 28 29 30 31] 80 [32 33 34 35 36 37 38 39]
            96 [40 41 42 43 44 45 46 47] 112 [48 49 50 51 52 53 54 55] 128 [56 57 58 59 60 61 62 63]
            144 [64 65 66 67 68 69 70 71] 160 [72 73 74 75 76 77 78 79] 176 [80 81 82 83 84 85 86 87]
            192 [88 89 90 91 92 93 94 95] 208 [96 97 98 99 100 101 102 103]
            224 [104 105 106 107 108 109 110 111] 240 [112 113 114 115 116 117 118 119]
            256 [120 121 122 123 124 125 126 127])
    };
    (@ $n:ident, $product:ident $args:tt, [$($have:literal)*] $width:literal [$($more:literal)*] $($wider:tt)*) => {
        if $n == $width {
            $product!($width [$($have)* $($more)*] $args)
        } else {
            for_width!(@ $n, $product $args, [$($have)* $($more)*] $($wider)*)
        }
    };
    (@ $n:ident, $product:ident $args:tt, $have:tt) => { unreachable!() };
}

#[cfg(target_arch = "nvptx64")]
macro_rules! wgmma {
    ($width:literal [$first:literal $($i:literal)*] ($d:expr, $types:literal, $tail:literal, $($operands:tt)*)) => {
        ptx!(
            concat!(
                "{{ .reg .pred p; setp.ne.b32 p, {keep}, 0; wgmma.mma_async.sync.aligned.m64n", $width, $types,
                " {{{0}", $(",{", $i, "}",)* "}}, ", $tail, "; }}"
            ),
            inout(reg32) $d[$first], $(inout(reg32) $d[$i],)* $($operands)*
        )
    };
}

/// A warpgroup's 64 by `N` tile of f32 sums; `N` is 8 or a multiple of 16 up to 256.
///
/// Warp `w` holds rows `16 * w` to `16 * w + 15`, as `N / 8` fragments laid out like
/// [`mma`](crate::mma)'s. It must stay in place while a product is in flight.
#[repr(transparent)]
pub struct Accumulator<const N: usize> {
    /// Only the first `N / 2` exist on the GPU: stable Rust cannot name that length.
    registers: [f32; N],
}

impl<const N: usize> Accumulator<N> {
    /// A tile of zeros.
    pub const ZERO: Self = {
        assert!(N == 8 || (N.is_multiple_of(16) && N <= 256));
        Accumulator { registers: [0.0; N] }
    };

    /// The accumulator whose registers are the first `N / 2` of these.
    #[doc(hidden)]
    #[inline(always)]
    pub fn in_place(registers: &mut [f32; N]) -> &mut Self {
        // SAFETY: an accumulator is a transparent wrapper of that array, and takes any values.
        unsafe { &mut *core::ptr::from_mut(registers).cast() }
    }

    /// Starts `self = a * b`, plus `self` if `keep`, over 32 bytes of depth: 16 halves, or 8 f32
    /// that are truncated to TF32. Operands are K-major unless their flag says MN-major, which
    /// only halves can be.
    #[inline(always)]
    #[track_caller]
    pub fn multiply<T: Float, const A_MN: bool, const B_MN: bool>(
        &mut self,
        a: Descriptor,
        b: Descriptor,
        keep: bool,
    ) {
        assert!(size_of::<T>() == 2 || !(A_MN || B_MN));
        let d = &mut self.registers;
        primitive!(
            ptx = {
                let (a, b, keep) = (a.bits(), b.bits(), u32::from(keep));
                match T::FLOAT_TYPE {
                    FloatType::F16 => {
                        for_width!(N, wgmma(d, "k16.f32.f16.f16", "{a}, {b}, p, 1, 1, {ta}, {tb}",
                        a = in(reg64) a, b = in(reg64) b, keep = in(reg32) keep, ta = const A_MN as u8, tb = const B_MN as u8))
                    }
                    FloatType::BF16 => {
                        for_width!(N, wgmma(d, "k16.f32.bf16.bf16", "{a}, {b}, p, 1, 1, {ta}, {tb}",
                        a = in(reg64) a, b = in(reg64) b, keep = in(reg32) keep, ta = const A_MN as u8, tb = const B_MN as u8))
                    }
                    FloatType::F32 => {
                        for_width!(N, wgmma(d, "k8.f32.tf32.tf32", "{a}, {b}, p, 1, 1",
                        a = in(reg64) a, b = in(reg64) b, keep = in(reg32) keep))
                    }
                }
            },
            sim = crate::sim::wgmma::multiply(
                T::DTYPE,
                &mut d[..N / 2],
                crate::sim::wgmma::Lhs::Shared(crate::sim::wgmma::Operand {
                    descriptor: a.bits(),
                    transposed: A_MN
                }),
                crate::sim::wgmma::Operand { descriptor: b.bits(), transposed: B_MN },
                keep
            ),
        )
    }

    /// As [`multiply`](Self::multiply), with each warp's 16 rows of `a` in registers, laid out as
    /// for [`mma::m16n8`](crate::mma::m16n8). They are read until the product is waited for.
    #[inline(always)]
    #[track_caller]
    pub fn multiply_registers<T: Float, const B_MN: bool>(
        &mut self,
        a: [u32; 4],
        b: Descriptor,
        keep: bool,
    ) {
        assert!(size_of::<T>() == 2 || !B_MN);
        let d = &mut self.registers;
        primitive!(
            ptx = {
                let (b, keep) = (b.bits(), u32::from(keep));
                match T::FLOAT_TYPE {
                    FloatType::F16 => {
                        for_width!(N, wgmma(d, "k16.f32.f16.f16", "{{{a0}, {a1}, {a2}, {a3}}}, {b}, p, 1, 1, {tb}",
                        a0 = in(reg32) a[0], a1 = in(reg32) a[1], a2 = in(reg32) a[2], a3 = in(reg32) a[3],
                        b = in(reg64) b, keep = in(reg32) keep, tb = const B_MN as u8))
                    }
                    FloatType::BF16 => {
                        for_width!(N, wgmma(d, "k16.f32.bf16.bf16", "{{{a0}, {a1}, {a2}, {a3}}}, {b}, p, 1, 1, {tb}",
                        a0 = in(reg32) a[0], a1 = in(reg32) a[1], a2 = in(reg32) a[2], a3 = in(reg32) a[3],
                        b = in(reg64) b, keep = in(reg32) keep, tb = const B_MN as u8))
                    }
                    FloatType::F32 => {
                        for_width!(N, wgmma(d, "k8.f32.tf32.tf32", "{{{a0}, {a1}, {a2}, {a3}}}, {b}, p, 1, 1",
                        a0 = in(reg32) a[0], a1 = in(reg32) a[1], a2 = in(reg32) a[2], a3 = in(reg32) a[3],
                        b = in(reg64) b, keep = in(reg32) keep))
                    }
                }
            },
            sim = crate::sim::wgmma::multiply(
                T::DTYPE,
                &mut d[..N / 2],
                crate::sim::wgmma::Lhs::Registers(a),
                crate::sim::wgmma::Operand { descriptor: b.bits(), transposed: B_MN },
                keep
            ),
        )
    }

    /// This thread's `N / 8` fragments, once every product has been waited for.
    #[inline(always)]
    #[track_caller]
    pub fn fragments(&mut self) -> &mut [[f32; 4]] {
        let d = &mut self.registers[..N / 2];
        settle(d);
        d.as_chunks_mut().0
    }
}

/// The compiler cannot see that [`wait`] writes these registers, and would read them before it.
#[inline(always)]
#[track_caller]
fn settle(registers: &mut [f32]) {
    primitive!(
        ptx = for register in registers {
            ptx!("// {}", inout(reg32) * register);
        },
        sim = crate::sim::wgmma::require_settled(registers),
    )
}

/// Orders earlier writes of accumulator and operand registers before the products that follow.
#[inline(always)]
#[track_caller]
pub fn fence() {
    primitive!(ptx = ptx!("wgmma.fence.sync.aligned;"), sim = crate::sim::wgmma::fence())
}

/// Closes a group: the products started since the last one.
#[inline(always)]
#[track_caller]
pub fn commit() {
    primitive!(ptx = ptx!("wgmma.commit_group.sync.aligned;"), sim = crate::sim::wgmma::commit())
}

/// Waits until at most `PENDING` groups are unfinished.
#[inline(always)]
#[track_caller]
pub fn wait<const PENDING: u32>() {
    primitive!(
        ptx = ptx!("wgmma.wait_group.sync.aligned {};", const PENDING),
        sim = crate::sim::wgmma::wait(PENDING)
    )
}

/// Gives registers back to the block, keeping `REGISTERS` (a multiple of 8) for each thread.
#[inline(always)]
#[track_caller]
pub fn shrink_registers<const REGISTERS: u32>() {
    primitive!(
        ptx = ptx!("setmaxnreg.dec.sync.aligned.u32 {};", const REGISTERS),
        sim = crate::sim::wgmma::set_register_limit(REGISTERS, false)
    )
}

/// Takes registers that another warpgroup gave back, up to `REGISTERS` for each thread.
#[inline(always)]
#[track_caller]
pub fn grow_registers<const REGISTERS: u32>() {
    primitive!(
        ptx = ptx!("setmaxnreg.inc.sync.aligned.u32 {};", const REGISTERS),
        sim = crate::sim::wgmma::set_register_limit(REGISTERS, true)
    )
}
