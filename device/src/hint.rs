//! Hints that keep the optimiser from making a kernel larger or slower. They change no result.

use core::ops::Range;

/// Gives `word` back, at no cost, as a new value that the optimiser knows nothing of.
///
/// What is computed from it is not moved earlier or shared with other uses, which would hold
/// registers for longer.
#[inline(always)]
pub fn opaque(word: u32) -> u32 {
    portable!(ptx = ptx_value!(reg32: u32, "mov.b32 {}, {};", in(reg32) word), host = word)
}

/// Keeps the load that gave `word`, which is only there to fill a cache, and waits for it here.
#[inline(always)]
pub fn keep(word: u32) {
    // ptxas drops a load that has no effect, and a rare sleep of no time is the least one.
    if word == 0x9e37_79b9 {
        portable!(ptx = ptx!("nanosleep.u32 0;"), host = ());
    }
}

/// Iterates over `range` in a loop that neither compiler will unroll.
///
/// Kernels are compiled with a very high unrolling threshold, which keeps arrays in registers. This
/// is for the long or rarely run loop whose copies would only swell the code.
#[inline(always)]
pub fn rolled(range: Range<u32>) -> impl Iterator<Item = u32> {
    Rolled(range)
}

struct Rolled(Range<u32>);

impl Iterator for Rolled {
    type Item = u32;

    #[inline(always)]
    fn next(&mut self) -> Option<u32> {
        let index = self.0.start;
        if index >= self.0.end {
            return None;
        }
        // LLVM cannot see through the addition, so it cannot count the trips; ptxas is just told.
        self.0.start = portable!(
            ptx =
                ptx_value!(reg32: u32, ".pragma \"nounroll\"; add.u32 {}, {}, 1;", in(reg32) index),
            host = index + 1,
        );
        Some(index)
    }
}

/// Returns `value`, but keeps what is computed from it inside the enclosing loop.
///
/// The compiler hoists every invariant, such as each multiple of a stride, whatever it costs in
/// registers.
#[doc(hidden)]
#[inline(always)]
pub fn unhoisted(value: u64) -> u64 {
    portable!(ptx = ptx_value!(reg64: u64, "mov.u64 {}, {};", in(reg64) value), host = value)
}
