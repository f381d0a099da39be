//! `warpsmith info`.

use std::io::{Write, stdout};

use anyhow::Result;
use warpsmith::{Arch, Device, DeviceInfo};

use crate::device::{describe, simulated_tier};

/// Earlier drivers take several times as long to compile a kernel that uses `wgmma`.
const FAST_COMPILER: (u32, u32) = (12, 6);
/// Earlier drivers launch no kernel to overlap another.
const OVERLAPPING_LAUNCHES: (u32, u32) = (12, 3);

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
         {} multiprocessors, {} MiB of L2 cache, {:.1} GiB of memory\n{}",
        describe(gpu),
        version(info.compute_capability),
        version(info.driver_version),
        info.multiprocessors,
        info.l2_bytes >> 20,
        info.memory_bytes as f64 / f64::from(1 << 30),
        driver_advice(&info).unwrap_or_default(),
    )
}

/// What a newer driver would gain. Only Hopper's tier is known to gain anything.
fn driver_advice(info: &DeviceInfo) -> Option<String> {
    let (driver, (major, minor)) = (info.driver_version?, FAST_COMPILER);
    let overlap = if driver < OVERLAPPING_LAUNCHES { ", and overlaps launches" } else { "" };
    (info.arch == Some(Arch::Sm90a) && driver < FAST_COMPILER).then(|| {
        format!(
            "        a driver for CUDA {major}.{minor} or later would be faster: it compiles a \
             matmul or convolution kernel in under a second, where this one may take \
             several{overlap}\n"
        )
    })
}
