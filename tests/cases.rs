//! The case files in `cases/`, whose answers come from PyTorch in float64, and those of a release.

use std::path::Path;

use warpsmith::Device;
use warpsmith_check::backends::{self, Arch};
use warpsmith_check::{Case, case_files, gpu_test};

fn assert_all_pass(devices: &[Device]) {
    let tests = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests");
    let mut failures = Vec::new();
    for folder in ["cases", "released/cases"] {
        for path in case_files(&tests.join(folder)).unwrap().cases {
            let case = Case::load(&path).unwrap();
            for device in devices {
                if let Err(error) = case.verify(device) {
                    failures.push(format!("{:?} {path:?}: {error:#}", device.info().arch));
                }
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn case_files_pass_on_the_cpu() {
    assert_all_pass(&[Device::cpu()]);
}

#[test]
fn case_files_pass_on_every_simulated_tier() {
    assert_all_pass(&Vec::from_iter(Arch::ALL.iter().copied().map(backends::small_sim)));
}

gpu_test! {
    fn case_files_pass_on_every_tier_of_this_gpu() {
        assert_all_pass(&backends::cuda_tiers());
    }
}
