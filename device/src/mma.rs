//! Warp-wide tensor-core products, and the loads and stores of their fragments.
//!
//! All 32 lanes must make each call together. In a 16x8 accumulator, lane `l` holds columns
//! `2 * (l % 4)` and the next, of row `l / 4` in its first two values and of row `l / 4 + 8` in
//! the other two.

#[cfg(target_arch = "nvptx64")]
use crate::dispatch::FloatType;
use crate::{Float, Shared};

#[cfg(target_arch = "nvptx64")]
macro_rules! mma {
    ($shape_and_types:literal, $d:ident, $a:ident, $b:ident) => {
        ptx!(
            concat!("mma.sync.aligned.", $shape_and_types, " {{{0}, {1}, {2}, {3}}}, {{{4}, {5}, {6}, {7}}}, {{{8}, {9}}}, {{{0}, {1}, {2}, {3}}};"),
            inout(reg32) $d[0], inout(reg32) $d[1], inout(reg32) $d[2], inout(reg32) $d[3],
            in(reg32) $a[0], in(reg32) $a[1], in(reg32) $a[2], in(reg32) $a[3], in(reg32) $b[0], in(reg32) $b[1]
        )
    };
}

/// `d += a * b` for a 16-row `a` and an 8-column `b`, each 32 bytes deep: 16 halves, or 8 f32 that
/// are truncated to TF32. Only f16 works on sm_75.
///
/// `a` is four [`load_matrices`] registers: rows 0-7 and 8-15 of the first 16 bytes of depth, then
/// of the second. `b` is two: the first and the second 16 bytes of depth.
#[inline(always)]
#[track_caller]
pub fn m16n8<T: Float>(d: &mut [f32; 4], a: [u32; 4], b: [u32; 2]) {
    primitive!(
        ptx = match T::FLOAT_TYPE {
            FloatType::F16 if cfg!(tier = "sm_75") => {
                for half in 0..2 {
                    ptx!(
                        "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {{{0}, {1}, {2}, {3}}}, {{{4}, {5}}}, {{{6}}}, {{{0}, {1}, {2}, {3}}};",
                        inout(reg32) d[0], inout(reg32) d[1], inout(reg32) d[2], inout(reg32) d[3],
                        in(reg32) a[2 * half], in(reg32) a[2 * half + 1], in(reg32) b[half]
                    );
                }
            }
            FloatType::F16 => mma!("m16n8k16.row.col.f32.f16.f16.f32", d, a, b),
            FloatType::BF16 => mma!("m16n8k16.row.col.f32.bf16.bf16.f32", d, a, b),
            FloatType::F32 => mma!("m16n8k8.row.col.f32.tf32.tf32.f32", d, a, b),
        },
        sim = *d = crate::sim::mma::multiply(T::DTYPE, a, b, *d),
    )
}

#[cfg(target_arch = "nvptx64")]
macro_rules! ldmatrix {
    ($trans:literal, $n:ident, $row:expr) => {{
        let mut r = [0u32; 4];
        match $n {
            1 => ptx!(concat!("ldmatrix.sync.aligned.m8n8.x1", $trans, ".shared.b16 {{{}}}, [{}];"), out(reg32) r[0], in(reg32) $row),
            2 => ptx!(concat!("ldmatrix.sync.aligned.m8n8.x2", $trans, ".shared.b16 {{{}, {}}}, [{}];"), out(reg32) r[0], out(reg32) r[1], in(reg32) $row),
            _ => ptx!(
                concat!("ldmatrix.sync.aligned.m8n8.x4", $trans, ".shared.b16 {{{}, {}, {}, {}}}, [{}];"),
                out(reg32) r[0], out(reg32) r[1], out(reg32) r[2], out(reg32) r[3], in(reg32) $row
            ),
        }
        core::array::from_fn(|i| r[i])
    }};
}

/// Loads `N` (1, 2 or 4) matrices of 8x8 halves. Lane `8 * i + r` points at the 16 bytes of row `r`
/// of matrix `i`. Lane `l` gets the word `l % 4` of row `l / 4`, of each matrix or of its transpose.
#[inline(always)]
#[track_caller]
pub fn load_matrices<const N: usize, const TRANSPOSE: bool>(row: Shared<u8>) -> [u32; N] {
    const { assert!(matches!(N, 1 | 2 | 4)) };
    primitive!(
        ptx = if TRANSPOSE {
            ldmatrix!(".trans", N, row.address())
        } else {
            ldmatrix!("", N, row.address())
        },
        sim = crate::sim::mma::load_matrices(row.address(), TRANSPOSE),
    )
}

#[cfg(target_arch = "nvptx64")]
macro_rules! stmatrix {
    ($trans:literal, $row:expr, $r:ident) => {
        match *$r.as_slice() {
            [a] => ptx!(concat!("stmatrix.sync.aligned.m8n8.x1", $trans, ".shared.b16 [{}], {{{}}};"), in(reg32) $row, in(reg32) a),
            [a, b] => ptx!(concat!("stmatrix.sync.aligned.m8n8.x2", $trans, ".shared.b16 [{}], {{{}, {}}};"), in(reg32) $row, in(reg32) a, in(reg32) b),
            [a, b, c, d] => ptx!(
                concat!("stmatrix.sync.aligned.m8n8.x4", $trans, ".shared.b16 [{}], {{{}, {}, {}, {}}};"),
                in(reg32) $row, in(reg32) a, in(reg32) b, in(reg32) c, in(reg32) d
            ),
            _ => unreachable!(),
        }
    };
}

/// The inverse of [`load_matrices`]. Needs sm_90a.
#[inline(always)]
#[track_caller]
pub fn store_matrices<const N: usize, const TRANSPOSE: bool>(row: Shared<u8>, words: [u32; N]) {
    const { assert!(matches!(N, 1 | 2 | 4)) };
    primitive!(
        ptx = if TRANSPOSE {
            stmatrix!(".trans", row.address(), words)
        } else {
            stmatrix!("", row.address(), words)
        },
        sim = crate::sim::mma::store_matrices(row.address(), &words, TRANSPOSE),
    )
}
