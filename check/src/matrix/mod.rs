//! The generated matrix of `warpsmith check`: small cases that between them launch every kernel.

pub mod conv;
pub mod elementwise;
pub mod matmul;
pub mod reduce;

use warpsmith::{Device, DeviceKind};

use crate::Case;

/// The cases of every family.
pub fn cases() -> Vec<Case> {
    [elementwise::cases(), reduce::cases(), matmul::cases(), conv::cases()].concat()
}

/// [`cases`], and on a real GPU the larger ones that its planners need to choose their large tiles.
pub fn for_device(device: &Device) -> Vec<Case> {
    let (info, mut cases) = (device.info(), cases());
    if info.kind == DeviceKind::Cuda {
        cases.extend(matmul::large_cases());
        cases.extend(conv::filling(info.multiprocessors as usize));
    }
    cases
}
