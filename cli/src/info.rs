//! `warpsmith info`.

use std::io::{Write, stdout};

use anyhow::Result;
use warpsmith::Device;

use crate::device::{describe, simulated_tier};

pub fn run() -> Result<()> {
    let out = &mut stdout();
    writeln!(out, "warpsmith {}", env!("CARGO_PKG_VERSION"))?;
    // With no GPU, opening the first one is what tells why.
    for ordinal in 0..Device::cuda_count().unwrap_or(0).max(1) {
        match Device::cuda(ordinal) {
            Ok(gpu) => write!(out, "cuda:{ordinal}  {}", describe_gpu(&gpu))?,
            Err(error) => writeln!(out, "cuda:{ordinal}  not available: {error}")?,
        }
    }
    writeln!(out, "cpu     {}", describe(&Device::cpu()))?;
    writeln!(out, "sim     {}", describe(&Device::sim(simulated_tier()?)))?;
    Ok(())
}

fn describe_gpu(gpu: &Device) -> String {
    let info = gpu.info();
    let version = |pair: Option<(u32, u32)>| {
        pair.map_or("unknown".into(), |(major, minor)| format!("{major}.{minor}"))
    };
    format!(
        "{}\n        compute capability {}, driver for CUDA {}\n        \
         {} multiprocessors, {} MiB of L2 cache, {:.1} GiB of memory\n",
        describe(gpu),
        version(info.compute_capability),
        version(info.driver_version),
        info.multiprocessors,
        info.l2_bytes >> 20,
        info.memory_bytes as f64 / f64::from(1 << 30),
    )
}
