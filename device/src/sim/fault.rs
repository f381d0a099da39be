//! What the simulator reports when a kernel breaks a rule.

use std::fmt;
use std::panic::Location;

/// The line of a kernel that called a primitive.
pub(super) type Site = &'static Location<'static>;

/// The rule that a kernel broke.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FaultKind {
    /// The grid, block, cluster or shared memory is beyond what the tier or the kernel allows.
    LaunchLimit,
    /// An access outside the launch's tensors or the block's shared memory, or a write to an input.
    OutOfBounds,
    /// An address that is not a multiple of the access's size.
    Misaligned,
    /// A read of shared memory that nothing wrote.
    Uninitialized,
    /// Two accesses to the same memory, one of them a write, with nothing to order them.
    Race,
    /// A barrier or a collective instruction that not all of its threads reach.
    Divergence,
    /// Every thread that is left waits for another.
    Deadlock,
    /// An instruction used against its rules, or on a tier that lacks it.
    IllegalInstruction,
    /// The kernel panicked.
    Panic,
}

impl fmt::Display for FaultKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::LaunchLimit => "launch beyond the limits",
            Self::OutOfBounds => "access out of bounds",
            Self::Misaligned => "misaligned access",
            Self::Uninitialized => "read of unwritten shared memory",
            Self::Race => "race",
            Self::Divergence => "barrier that not all threads reach",
            Self::Deadlock => "deadlock",
            Self::IllegalInstruction => "illegal instruction",
            Self::Panic => "panic",
        })
    }
}

/// The GPU thread that broke a rule, and where.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Origin {
    /// The block's position in the grid.
    pub block: [u32; 3],
    /// The thread's index in its block.
    pub thread: u32,
    /// The call of the primitive; for a panic, of the last primitive before it.
    pub location: &'static Location<'static>,
}

/// A failed launch.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Fault {
    /// The rule that was broken.
    pub kind: FaultKind,
    /// The kernel's name.
    pub kernel: String,
    /// `None` if the launch was refused before any thread ran.
    pub origin: Option<Origin>,
    /// The addresses, and the other party to a race or a deadlock.
    pub detail: String,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} in kernel {}", self.kind, self.kernel)?;
        if let Some(Origin { block, thread, location }) = self.origin {
            write!(f, ", block {block:?}, thread {thread}, at {location}")?;
        }
        write!(f, ": {}", self.detail)
    }
}

impl std::error::Error for Fault {}

/// A [`Fault`] before the scheduler has added whose it is.
pub(super) struct Violation {
    pub kind: FaultKind,
    pub detail: String,
}

/// Boxed, so that the path without a fault returns in registers.
pub(super) type Checked<T = ()> = Result<T, Box<Violation>>;

#[cold]
pub(super) fn violation(kind: FaultKind, detail: fmt::Arguments<'_>) -> Box<Violation> {
    Box::new(Violation { kind, detail: fmt::format(detail) })
}

/// Returns a violation of the named kind.
macro_rules! fail {
    ($kind:ident, $($detail:tt)+) => {
        return Err($crate::sim::fault::violation(
            $crate::sim::FaultKind::$kind,
            format_args!($($detail)+),
        ))
    };
}

/// Returns a violation of the named kind unless the condition holds.
macro_rules! require {
    ($condition:expr, $kind:ident, $($detail:tt)+) => {
        if !$condition {
            $crate::sim::fault::fail!($kind, $($detail)+);
        }
    };
}

pub(super) use {fail, require};
