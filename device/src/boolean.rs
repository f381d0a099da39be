//! The element of a mask.

use bytemuck::{Pod, Zeroable};
use core::cmp::Ordering;
use core::fmt;

/// True or false, in one byte. Unlike a `bool` it may hold any bits, as device memory and files can:
/// all but 0 are true.
///
/// ```
/// # use warpsmith_device::Bool;
/// assert_eq!([true, false].map(Bool::from), [Bool::TRUE, Bool::FALSE]);
/// assert!(Bool::TRUE.get() && Bool::FALSE == false);
/// ```
#[derive(Clone, Copy, Default)]
#[repr(transparent)]
pub struct Bool(u8);

// SAFETY: it is a `u8`.
unsafe impl Zeroable for Bool {}
// SAFETY: as above.
unsafe impl Pod for Bool {}

impl Bool {
    /// True.
    pub const TRUE: Self = Self(1);
    /// False.
    pub const FALSE: Self = Self(0);

    /// The value.
    #[inline(always)]
    pub const fn get(self) -> bool {
        self.0 != 0
    }
}

impl From<bool> for Bool {
    #[inline(always)]
    fn from(value: bool) -> Self {
        Self(value.into())
    }
}

impl From<Bool> for bool {
    #[inline(always)]
    fn from(value: Bool) -> Self {
        value.get()
    }
}

impl<Other: Copy + Into<bool>> PartialEq<Other> for Bool {
    fn eq(&self, &other: &Other) -> bool {
        self.get() == Into::<bool>::into(other)
    }
}

impl Eq for Bool {}

impl PartialOrd for Bool {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        self.get().partial_cmp(&other.get())
    }
}

impl fmt::Debug for Bool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl fmt::Display for Bool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // A tensor's precision is meant for floats, and would cut the word short.
        f.write_str(if self.get() { "true" } else { "false" })
    }
}
