//! Division by a number that the host knows, as a multiplication and a shift.
//!
//! For words of `w` bits, `s = ceil(log2(d))` and `m = floor(2^w * (2^s - d) / d) + 1`, the quotient
//! `n / d` is `(high_half(n * m) + n) >> s`. Giving up the top bit of `n` keeps that sum in a word.

macro_rules! divisor {
    ($(#[$doc:meta])* $name:ident, $word:ty, $double:ty) => {
        $(#[$doc])*
        #[repr(C)]
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub struct $name {
            divisor: $word,
            multiplier: $word,
            shift: $word,
        }

        impl $name {
            /// Dividends stay below this bound, and divisors do not pass it.
            pub const LIMIT: $word = 1 << (<$word>::BITS - 1);

            /// Prepares division by `divisor`.
            ///
            /// # Panics
            /// If `divisor` is 0 or over [`Self::LIMIT`].
            pub const fn new(divisor: $word) -> Self {
                assert!(divisor != 0 && divisor <= Self::LIMIT, "divisor out of range");
                let power = divisor.next_power_of_two();
                let scaled = ((power - divisor) as $double) << <$word>::BITS;
                let multiplier = (scaled / divisor as $double) as $word + 1;
                Self { divisor, multiplier, shift: power.trailing_zeros() as $word }
            }

            /// The divisor itself.
            #[inline(always)]
            pub const fn get(&self) -> $word {
                self.divisor
            }

            /// `n / divisor`, for `n` below [`Self::LIMIT`].
            #[inline(always)]
            pub const fn quotient(&self, n: $word) -> $word {
                debug_assert!(n < Self::LIMIT);
                let high = ((n as $double * self.multiplier as $double) >> <$word>::BITS) as $word;
                (high + n) >> self.shift
            }

            /// `(n / divisor, n % divisor)`, for `n` below [`Self::LIMIT`].
            #[inline(always)]
            pub const fn div_rem(&self, n: $word) -> ($word, $word) {
                let quotient = self.quotient(n);
                (quotient, n - quotient * self.divisor)
            }
        }
    };
}

divisor! {
    /// A divisor of numbers below 2^31: two instructions for a quotient.
    ///
    /// ```
    /// # use warpsmith_kernels::index::Divisor;
    /// assert_eq!(Divisor::new(91).div_rem(1000), (10, 90));
    /// ```
    Divisor, u32, u64
}

divisor! {
    /// A divisor of numbers below 2^63.
    WideDivisor, u64, u128
}

#[cfg(test)]
mod tests {
    use super::*;

    macro_rules! agrees_with_division {
        ($test:ident, $name:ident, $word:ty) => {
            #[test]
            fn $test() {
                let near_powers =
                    (1..<$word>::BITS).flat_map(|bit| [(1 << bit) - 1, 1 << bit, (1 << bit) + 1]);
                for d in (1..2000).chain(near_powers).filter(|&d| d <= $name::LIMIT) {
                    let last = $name::LIMIT - 1;
                    let last_multiple = last / d * d;
                    for n in
                        [0, 1, d - 1, d.min(last), last_multiple.max(1) - 1, last_multiple, last]
                    {
                        assert_eq!($name::new(d).div_rem(n), (n / d, n % d), "{n} / {d}");
                    }
                }
            }
        };
    }

    agrees_with_division!(narrow_agrees_with_division, Divisor, u32);
    agrees_with_division!(wide_agrees_with_division, WideDivisor, u64);
}
