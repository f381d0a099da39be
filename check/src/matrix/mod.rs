//! The generated matrix of `warpsmith check`: small cases that between them launch every kernel.

pub mod attention;
pub mod conv;
pub mod elementwise;
pub mod image;
pub mod index;
pub mod matmul;
pub mod order;
pub mod quantized;
pub mod reduce;
mod tiles;

use warpsmith::{Device, DeviceKind, tuning};

use crate::Case;

/// The cases of every family.
pub fn cases() -> Vec<Case> {
    [
        elementwise::cases(),
        reduce::cases(),
        index::cases(),
        order::cases(),
        matmul::cases(),
        quantized::cases(),
        conv::cases(),
        image::cases(),
        attention::cases(),
    ]
    .concat()
}

/// [`cases`]; one for each tiled kernel of the device's tier; and on a real GPU, some that fill it.
pub fn for_device(device: &Device) -> Vec<Case> {
    let (info, mut cases) = (device.info(), cases());
    cases.extend(tuning::limits(device).iter().flat_map(tiles::cases));
    if info.kind == DeviceKind::Cuda {
        cases.extend(matmul::large_cases());
        cases.extend(attention::filling(info.multiprocessors as usize));
        cases.extend(order::filling(info.multiprocessors as usize));
        cases.extend(conv::filling(info.multiprocessors as usize));
    }
    cases
}
