//! The conformance suite: each primitive of `warpsmith-device` runs on a device and in the
//! simulator, and the two must write the same bits.

mod input;
mod probes;

use anyhow::{Result, bail};
use warpsmith::{Arch, Device, Grid, SimOptions, Tensor};
use warpsmith_device::Kernel;
use warpsmith_device::tma::{TensorMap, TensorMapSpec};
use warpsmith_kernels::conformance::{Params, WORDS};

use crate::Outcome;
use input::Input;
pub use probes::probes;

/// One launch of a conformance kernel.
#[derive(Clone, Debug)]
pub struct Probe {
    /// What is exercised. No two probes share it.
    pub name: String,
    kernel: Kernel<Params>,
    grid: Grid,
    input: Input,
    args: [u32; 8],
    map: Option<Mapped>,
}

/// The tensor that a probe's TMA descriptor covers. The address is filled in at the launch.
#[derive(Clone, Copy, Debug)]
enum Mapped {
    Input(TensorMapSpec),
    Output(TensorMapSpec),
}

impl Probe {
    /// Whether a device of this tier has the primitives.
    pub fn runs_on(&self, arch: Arch) -> bool {
        self.kernel.info().is_ok_and(|kernel| kernel.tiers.iter().any(|&tier| tier <= arch))
    }

    /// The words that the kernel writes on `device`.
    pub fn run(&self, device: &Device) -> Result<Vec<i32>> {
        let shape = [WORDS as usize];
        let input = Tensor::from_slice(device, &self.input.words(), shape)?;
        let mut output = Tensor::<i32>::zeros(device, shape)?;
        let mut launch = device.launch();
        let (from, to) = (launch.read(&input)?.cast(), launch.write(&mut output)?.cast());
        let encode = |mut spec: TensorMapSpec, address| {
            spec.address = address;
            launch.tensor_map(&spec)
        };
        let map = match self.map {
            Some(Mapped::Input(spec)) => encode(spec, from.address())?,
            Some(Mapped::Output(spec)) => encode(spec, to.address())?,
            None => TensorMap::default(),
        };
        let params = Params { map, input: from, output: to, args: self.args };
        // SAFETY: the tests run every probe in the simulator, which checks its accesses.
        unsafe { launch.run_shipped(self.kernel, self.grid, &params) }?;
        drop(launch);
        Ok(output.to_vec()?)
    }

    /// Compares `device` with a simulator of the same tier. A simulated `device` is thus compared
    /// with another order of threads.
    pub fn check(&self, device: &Device) -> Result<Outcome> {
        let Some(arch) = device.info().arch else { bail!("{device} runs no kernels") };
        let options = SimOptions::new().seed(1);
        let expected = self.run(&Device::sim_with(arch, options))?;
        let found = self.run(device)?;
        let differing: Vec<_> = (0..found.len()).filter(|&at| found[at] != expected[at]).collect();
        if differing.is_empty() {
            return Ok(Outcome::Conforms(digest(&found)));
        }
        let show = |&at: &usize| format!("{at} is {:08x}, not {:08x}", found[at], expected[at]);
        let first: Vec<_> = differing.iter().take(8).map(show).collect();
        bail!("{} words differ from the simulator's: {}", differing.len(), first.join("; "))
    }
}

/// A fingerprint of a probe's output, by which a GPU's results can be kept.
pub fn digest(words: &[i32]) -> u64 {
    use std::hash::Hasher;
    let mut hasher = fnv::FnvHasher::default();
    words.iter().for_each(|word| hasher.write(&word.to_le_bytes()));
    hasher.finish()
}
