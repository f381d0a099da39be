//! A strict GPU simulator, which runs kernels compiled for the host.
//!
//! Each GPU thread is a coroutine and each cluster a task on a thread pool. The simulated body of
//! every primitive is here; it checks the rules that the hardware leaves unchecked, and a broken
//! one ends the launch with a [`Fault`]. Programs use it through `warpsmith::Device::sim`.

// The engine.
mod collective;
mod fault;
mod history;
mod launch;
mod ledger;
mod order;
mod random;
mod scheduler;
mod shadow;
mod stall;
mod state;

// The instructions.
pub(crate) mod atomic;
pub(crate) mod barrier;
pub(crate) mod cp_async;
mod descriptor;
pub(crate) mod global;
pub(crate) mod mbarrier;
pub(crate) mod mma;
pub(crate) mod overlap;
pub(crate) mod param;
mod product;
pub(crate) mod shared;
mod tensor_map;
pub(crate) mod thread;
pub(crate) mod tma;
pub(crate) mod warp;
pub(crate) mod wgmma;

pub use fault::{Fault, FaultKind, Origin};
#[doc(hidden)]
pub use launch::{Launch, Region, launch, launched_kernels};
#[doc(hidden)]
pub use overlap::Stream;
#[doc(hidden)]
pub use tensor_map::encode_tensor_map;
