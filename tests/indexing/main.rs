//! The operations between the big ones: indices, rearrangements, sorts, scans and sampling.

mod arrange;
mod by_index;
mod order;
mod sampling;

use warpsmith::{Device, DeviceKind};

/// Fails unless `result` is an error that has `phrase`.
#[track_caller]
fn assert_refused<T>(result: warpsmith::Result<T>, phrase: &str) {
    let message = result.err().unwrap_or_else(|| panic!("no error: {phrase}")).to_string();
    assert!(message.contains(phrase), "{message}");
}

fn is_cpu(device: &Device) -> bool {
    device.info().kind == DeviceKind::Cpu
}

#[test]
fn the_matrix_passes_on_the_cpu() {
    let cases = [warpsmith_check::matrix::index::cases(), warpsmith_check::matrix::order::cases()];
    cases.iter().flatten().for_each(|case| case.assert_on(&Device::cpu()));
}
