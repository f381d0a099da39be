//! The tiers that kernels are compiled for.

use core::{fmt, str::FromStr};

/// A tier: the oldest GPU generation whose instructions a kernel uses.
///
/// Tiers are ordered by age. Later GPUs lack Hopper's own instructions, so test for
/// [`Sm90a`](Self::Sm90a) with `==`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Arch {
    /// Turing and everything newer.
    Sm75,
    /// Ampere and everything newer: adds `cp.async`, and bf16 and TF32 on the tensor cores.
    Sm80,
    /// Hopper alone: adds TMA, `wgmma` and clusters.
    Sm90a,
}

impl Arch {
    /// Every tier, oldest first.
    pub const ALL: &[Arch] = &[Arch::Sm75, Arch::Sm80, Arch::Sm90a];

    /// The name that NVIDIA's tools use, such as `sm_90a`.
    pub const fn name(self) -> &'static str {
        match self {
            Arch::Sm75 => "sm_75",
            Arch::Sm80 => "sm_80",
            Arch::Sm90a => "sm_90a",
        }
    }

    /// The shared memory that a block can have on every GPU that the tier serves.
    pub const fn max_shared_bytes(self) -> u32 {
        1024 * match self {
            Arch::Sm75 => 64,
            Arch::Sm80 => 99,
            Arch::Sm90a => 227,
        }
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Arch {
    type Err = UnknownArch;

    fn from_str(name: &str) -> Result<Self, UnknownArch> {
        let named = |arch: &Arch| arch.name().eq_ignore_ascii_case(name.trim());
        Arch::ALL.iter().copied().find(named).ok_or(UnknownArch)
    }
}

/// The text was not the name of an [`Arch`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct UnknownArch;

impl fmt::Display for UnknownArch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the tiers are sm_75, sm_80 and sm_90a")
    }
}

impl core::error::Error for UnknownArch {}
