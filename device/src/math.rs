//! Single-instruction f32 arithmetic. These also work on the host, outside any kernel.
//!
//! The `_approx` functions run on the special function units, which flush subnormals to zero.
//! Their host bodies flush too, but their last bits differ from the GPU's.

/// `a * b + c`, rounded once. The compiler never contracts the two by itself.
#[inline(always)]
pub fn fma(a: f32, b: f32, c: f32) -> f32 {
    portable!(ptx = core::intrinsics::fmaf32(a, b, c), host = a.mul_add(b, c))
}

/// The correctly rounded square root.
#[inline(always)]
pub fn sqrt(x: f32) -> f32 {
    portable!(ptx = core::intrinsics::sqrtf32(x), host = x.sqrt())
}

macro_rules! special_functions {
    ($($(#[$doc:meta])* $name:ident = $instruction:literal, $host:expr;)*) => {$(
        $(#[$doc])*
        #[inline(always)]
        pub fn $name(x: f32) -> f32 {
            portable!(
                ptx = ptx_pure!(reg32: f32, concat!($instruction, ".approx.ftz.f32 {}, {};"), in(reg32) x),
                host = flush($host(flush(x))),
            )
        }
    )*};
}

special_functions! {
    /// `2^x`, within 2 ulp.
    exp2_approx = "ex2", exp2_on_host;
    /// `1 / x`, within 1 ulp.
    recip_approx = "rcp", f32::recip;
    /// `1 / sqrt(x)`, within 2 ulp.
    rsqrt_approx = "rsqrt", |x: f32| x.sqrt().recip();
}

#[cfg(not(target_arch = "nvptx64"))]
#[inline(always)]
fn flush(x: f32) -> f32 {
    if x.abs() < f32::MIN_POSITIVE { 0f32.copysign(x) } else { x }
}

/// `2^x` within 1 ulp, in a form that vectorises where a call to the maths library would not.
#[cfg(not(target_arch = "nvptx64"))]
#[inline(always)]
fn exp2_on_host(x: f32) -> f32 {
    /// `(2^f - 1) / f` on ±1/2, highest degree first.
    const SERIES: [f32; 6] =
        [0.00015326461, 0.0013390806, 0.009618506, 0.0555036, 0.24022648, std::f32::consts::LN_2];
    /// Rounds a sum to an integer, held in its lowest bits.
    const ROUNDER: f32 = (3 << 22) as f32;
    let x = x.clamp(-128.0, 128.0);
    let rounded = x + ROUNDER;
    let fraction = x - (rounded - ROUNDER);
    let mut series = SERIES[0];
    for coefficient in &SERIES[1..] {
        series = fma(series, fraction, *coefficient);
    }
    // The power comes in two halves because 2^128 is no f32.
    let whole = rounded.to_bits().wrapping_sub(ROUNDER.to_bits()) as i32;
    let power = |k: i32| f32::from_bits((k.wrapping_add(127) << 23) as u32);
    fma(series, fraction, 1.0) * power(whole >> 1) * power(whole - (whole >> 1))
}

/// The larger value, or NaN if either is NaN. +0 counts as larger than -0.
#[inline(always)]
pub fn max_nan(a: f32, b: f32) -> f32 {
    portable!(
        ptx = match cfg!(tier = "sm_75") {
            true => unless_nan(a, b, a.max(b)),
            false => ptx_pure!(reg32: f32, "max.NaN.f32 {}, {}, {};", in(reg32) a, in(reg32) b),
        },
        host = {
            let tie = f32::from_bits(a.to_bits() & b.to_bits());
            let larger = if a > b { a } else { b };
            unless_nan(a, b, if a == b { tie } else { larger })
        },
    )
}

/// The smaller value, or NaN if either is NaN. -0 counts as smaller than +0.
#[inline(always)]
pub fn min_nan(a: f32, b: f32) -> f32 {
    portable!(
        ptx = match cfg!(tier = "sm_75") {
            true => unless_nan(a, b, a.min(b)),
            false => ptx_pure!(reg32: f32, "min.NaN.f32 {}, {}, {};", in(reg32) a, in(reg32) b),
        },
        host = -max_nan(-a, -b),
    )
}

#[inline(always)]
fn unless_nan(a: f32, b: f32, result: f32) -> f32 {
    if a.is_nan() | b.is_nan() { f32::NAN } else { result }
}

/// Rounds to the nearest TF32 value, ties away from zero. Tensor cores would truncate instead.
#[inline(always)]
pub fn round_tf32(x: f32) -> f32 {
    portable!(
        ptx = match cfg!(tier = "sm_75") {
            true => round_tf32_bits(x),
            false => ptx_pure!(reg32: f32, "cvt.rna.tf32.f32 {}, {};", in(reg32) x),
        },
        host = round_tf32_bits(x),
    )
}

#[inline(always)]
fn round_tf32_bits(x: f32) -> f32 {
    unless_nan(x, x, f32::from_bits(x.to_bits().wrapping_add(0x1000) & !0x1fff))
}
