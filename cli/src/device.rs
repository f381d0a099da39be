//! The `--device` option.

use std::env;
use std::str::FromStr;

use anyhow::{Result, anyhow};
use warpsmith::{Arch, Device, SimOptions};

use crate::console::tell;

/// What `--device` can name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Choice {
    Best,
    Cuda(usize),
    Sim,
    Cpu,
}

impl FromStr for Choice {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let name = name.to_ascii_lowercase();
        match name.as_str() {
            "best" => Ok(Self::Best),
            "cuda" => Ok(Self::Cuda(0)),
            "sim" => Ok(Self::Sim),
            "cpu" => Ok(Self::Cpu),
            _ => (name.strip_prefix("cuda:").and_then(|ordinal| ordinal.parse().ok()))
                .map(Self::Cuda)
                .ok_or("expected best, cuda, cuda:N, sim or cpu"),
        }
    }
}

impl Choice {
    /// Opens the device, and says so if `best` had to settle for the CPU.
    pub fn open(self) -> Result<Device> {
        let device = match self {
            Self::Best => Device::best()?,
            Self::Cuda(ordinal) => Device::cuda(ordinal)?,
            Self::Sim => Device::sim_with(simulated_tier()?, SimOptions::new().record_graphs(true)),
            Self::Cpu => Device::cpu(),
        };
        if let Some(reason) = device.fallback_reason() {
            tell(format_args!("No GPU, so running on the CPU: {reason}"));
        }
        Ok(device)
    }
}

/// The tier that `WARPSMITH_ARCH` names, or else the highest.
pub fn simulated_tier() -> Result<Arch> {
    match env::var("WARPSMITH_ARCH") {
        Ok(name) if !name.is_empty() => name.parse().map_err(|e| anyhow!("WARPSMITH_ARCH: {e}")),
        _ => Ok(Arch::Sm90a),
    }
}

/// The device's name, with its tier if it has one.
pub fn describe(device: &Device) -> String {
    let info = device.info();
    match info.arch {
        Some(tier) => format!("{} ({tier})", info.name),
        None => info.name.to_string(),
    }
}
