//! Comparisons, for floats and integers alike.

/// Calls `$declare!` with the comparisons: the method, and the [`Comparison`].
#[macro_export]
macro_rules! comparisons {
    ($declare:ident) => {
        $declare! {
            /// Where `lhs == rhs`. NaN equals nothing, and the two zeros are equal.
            eq = EQ;
            /// Where `lhs != rhs`, which includes where either is NaN.
            ne = NE;
            /// Where `lhs < rhs`.
            lt = LT;
            /// Where `lhs <= rhs`.
            le = LE;
            /// Where `lhs > rhs`.
            gt = GT;
            /// Where `lhs >= rhs`.
            ge = GE;
        }
    };
}

/// A comparison, as the outcomes for which it holds. So all six are one piece of code.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Comparison(u8);

const LESS: u8 = 1;
const EQUAL: u8 = 2;
const GREATER: u8 = 4;
const UNORDERED: u8 = 8;

#[allow(missing_docs, reason = "each is named after its method")]
impl Comparison {
    pub const EQ: Self = Self(EQUAL);
    pub const NE: Self = Self(LESS | GREATER | UNORDERED);
    pub const LT: Self = Self(LESS);
    pub const LE: Self = Self(LESS | EQUAL);
    pub const GT: Self = Self(GREATER);
    pub const GE: Self = Self(GREATER | EQUAL);
    /// Where either is NaN.
    pub const UNORDERED: Self = Self(UNORDERED);

    /// Whether it holds for `a` and `b`.
    #[inline(always)]
    pub fn holds<V: PartialOrd>(self, a: V, b: V) -> bool {
        let unless_less = if a == b { EQUAL } else { UNORDERED };
        let unless_greater = if a < b { LESS } else { unless_less };
        self.0 & (if a > b { GREATER } else { unless_greater }) != 0
    }
}
