//! Arithmetic on arrays that takes 16-bit floats two at a time, where the GPU can.
//!
//! The bits are those of computing in f32 and rounding once: f32 has over twice the digits of either
//! 16-bit type, so the first rounding never changes the second.

use crate::Float;
#[cfg(target_arch = "nvptx64")]
use crate::dispatch::FloatType;

macro_rules! packed_operations {
    ($($(#[$doc:meta])* $name:ident: $operator:tt, $f16:literal, $bf16:literal;)*) => {$(
        $(#[$doc])*
        #[inline(always)]
        pub fn $name<T: Float, const N: usize>(a: [T; N], b: [T; N]) -> [T; N] {
            #[cfg(target_arch = "nvptx64")]
            match T::FLOAT_TYPE {
                _ if N % 2 == 1 => {}
                FloatType::F16 => return in_words(a, b, |a, b| on_words!($f16, a, b)),
                FloatType::BF16 if !cfg!(tier = "sm_75") => {
                    return in_words(a, b, |a, b| on_words!($bf16, a, b));
                }
                FloatType::BF16 | FloatType::F32 => {}
            }
            let (mut a, b) = (T::widen(a), T::widen(b));
            for (a, b) in a.iter_mut().zip(&b) {
                *a $operator *b;
            }
            T::narrow(a)
        }
    )*};
}

#[cfg(target_arch = "nvptx64")]
macro_rules! on_words {
    ($template:literal, $a:ident, $b:ident) => {
        // SAFETY: arithmetic on registers.
        unsafe { ptx_pure!(reg32: u32, $template, in(reg32) $a, in(reg32) $b) }
    };
}

// Before Hopper the only bf16 instruction is fma, so its spare operand is 1, -1 or -0.
packed_operations! {
    /// `a + b`.
    add: +=, "add.rn.f16x2 {}, {}, {};",
        "{{ .reg .b32 k; mov.b32 k, 0x3f803f80; fma.rn.bf16x2 {0}, {2}, k, {1}; }}";
    /// `a - b`.
    sub: -=, "sub.rn.f16x2 {}, {}, {};",
        "{{ .reg .b32 k; mov.b32 k, 0xbf80bf80; fma.rn.bf16x2 {0}, {2}, k, {1}; }}";
    /// `a * b`.
    mul: *=, "mul.rn.f16x2 {}, {}, {};",
        "{{ .reg .b32 k; mov.b32 k, 0x80008000; fma.rn.bf16x2 {0}, {1}, {2}, k; }}";
}

/// `a * b + c` for two halves, subnormal ones too. The result must be exact in f32. bf16 needs sm_80.
#[doc(hidden)]
#[inline(always)]
pub fn exact_fma<T: Float>(a: u32, b: [T; 2], c: u32) -> u32 {
    let b: u32 = bytemuck::cast(b);
    portable!(
        ptx = if T::DTYPE == crate::DType::F16 {
            ptx_pure!(reg32: u32, "fma.rn.f16x2 {}, {}, {}, {};", in(reg32) a, in(reg32) b, in(reg32) c)
        } else {
            ptx_pure!(reg32: u32, "fma.rn.bf16x2 {}, {}, {}, {};", in(reg32) a, in(reg32) b, in(reg32) c)
        },
        host = {
            let [a, b, c] = [a, b, c].map(|word| T::widen::<2>(bytemuck::cast(word)));
            bytemuck::cast(T::narrow([0, 1].map(|i| crate::math::fma(a[i], b[i], c[i]))))
        },
    )
}

/// The low halves of two words as one word, or if `high` their high halves. `a`'s comes first.
#[inline(always)]
pub fn zip_halves(a: u32, b: u32, high: bool) -> u32 {
    portable!(
        ptx = ptx_pure!(
            reg32: u32, "prmt.b32 {}, {}, {}, {};",
            in(reg32) a, in(reg32) b, in(reg32) if high { 0x7632 } else { 0x5410 }
        ),
        host = if high { a >> 16 | b & 0xffff_0000 } else { a & 0xffff | b << 16 },
    )
}

/// Four of the eight bytes of `low` and `high`, as the nibbles of `selector` name them. Each is below 8.
#[inline(always)]
pub fn permute_bytes(low: u32, high: u32, selector: u32) -> u32 {
    portable!(
        ptx = ptx_pure!(reg32: u32, "prmt.b32 {}, {}, {}, {};", in(reg32) low, in(reg32) high, in(reg32) selector),
        host = {
            let bytes = (u64::from(high) << 32 | u64::from(low)).to_le_bytes();
            u32::from_le_bytes([0, 4, 8, 12].map(|shift| bytes[(selector >> shift & 7) as usize]))
        },
    )
}

#[cfg(target_arch = "nvptx64")]
#[inline(always)]
fn in_words<T: Float, const N: usize>(a: [T; N], b: [T; N], f: impl Fn(u32, u32) -> u32) -> [T; N] {
    let word = |values: &[T; N], i: usize| bytemuck::cast([values[2 * i], values[2 * i + 1]]);
    let mut result = a;
    for i in 0..N / 2 {
        [result[2 * i], result[2 * i + 1]] =
            bytemuck::cast::<u32, [T; 2]>(f(word(&a, i), word(&b, i)));
    }
    result
}
