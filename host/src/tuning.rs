//! What `tools/fit` needs to time every plan and to fit the cost models. It is not a stable API.
//!
//! The builders of matmul and the convolutions list their [`Candidate`]s with a hidden method.

use crate::Device;
pub use crate::limits::GpuLimits;
pub use crate::plan::costs::{Candidate, Costs, cheapest};

/// What plans assume of a device; `None` for the CPU.
pub fn limits(device: &Device) -> Option<GpuLimits> {
    device.gpu().copied()
}
