//! How a simulated GPU is set up.

/// The size and scheduling of a simulated GPU, for [`Device::sim_with`](crate::Device::sim_with).
///
/// ```
/// use warpsmith::{Arch, Device, SimOptions};
///
/// let device = Device::sim_with(Arch::Sm80, SimOptions::new().multiprocessors(2).seed(7));
/// assert_eq!(device.info().multiprocessors, 2);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct SimOptions {
    pub(super) multiprocessors: u32,
    pub(super) seed: u64,
    pub(super) records_graphs: bool,
}

impl SimOptions {
    /// Four multiprocessors, seed 0, and graphs that call their closure.
    pub const fn new() -> Self {
        Self { multiprocessors: 4, seed: 0, records_graphs: false }
    }

    /// How many multiprocessors plans see, held to 1..=4096. With few, small problems take the paths
    /// of large ones.
    pub fn multiprocessors(self, count: u32) -> Self {
        Self { multiprocessors: count.clamp(1, MAX_MULTIPROCESSORS), ..self }
    }

    /// Chooses the order in which threads take their turns.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Makes a [`Graph`](crate::Graph) behave as on a GPU: its launches are recorded and replayed,
    /// and a capture refuses what a GPU's refuses. Otherwise each replay calls the closure.
    pub fn record_graphs(self, records_graphs: bool) -> Self {
        Self { records_graphs, ..self }
    }
}

impl Default for SimOptions {
    fn default() -> Self {
        Self::new()
    }
}

/// Far more than any GPU has, and few enough for the plans' arithmetic.
const MAX_MULTIPROCESSORS: u32 = 4096;
