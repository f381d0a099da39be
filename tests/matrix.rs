//! Every kernel of every tier runs in the simulator, and the same cases on each tier of a GPU. The
//! f64 reference judges them.

use std::collections::BTreeSet;
use std::path::Path;
use std::{fs, thread};

use warpsmith::Arch;
use warpsmith_check::backends::{cuda_tiers, small_sim};
use warpsmith_check::{conformance, gpu_test, matrix};
use warpsmith_device::sim::launched_kernels;

/// The modules in `ptx/`, as `<kernel>.<tier>`.
fn shipped_kernels() -> BTreeSet<String> {
    let entries = |dir: &Path| fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    let families = entries(&Path::new(env!("CARGO_MANIFEST_DIR")).join("ptx"));
    let files = families.filter(|path| path.is_dir()).flat_map(|family| entries(&family));
    files
        .filter_map(|file| Some(file.file_name()?.to_str()?.strip_suffix(".ptx")?.into()))
        .collect()
}

fn run_everything(arch: Arch) {
    let device = small_sim(arch);
    matrix::for_device(&device).iter().for_each(|case| case.assert_on(&device));
    for probe in conformance::probes().iter().filter(|probe| probe.runs_on(arch)) {
        probe.run(&device).unwrap();
    }
}

/// One test, because the record of launches belongs to the process.
#[test]
fn the_matrix_is_right_and_launches_every_shipped_kernel() {
    thread::scope(|scope| {
        for &arch in Arch::ALL {
            let tier = thread::Builder::new().name(arch.to_string());
            tier.spawn_scoped(scope, move || run_everything(arch)).unwrap();
        }
    });

    let shipped = shipped_kernels();
    let launched = launched_kernels().iter().map(|(name, tier)| format!("{name}.{tier}")).collect();
    let untested: Vec<_> = shipped.difference(&launched).collect();
    assert!(untested.is_empty(), "no case in check/src/matrix launches {untested:#?}");
    let unshipped: Vec<_> = launched.difference(&shipped).collect();
    assert!(unshipped.is_empty(), "ptx/ lacks {unshipped:#?}");
}

gpu_test! {
    fn the_matrix_is_right_on_every_tier_of_this_gpu() {
        let mut failures = Vec::new();
        for device in cuda_tiers() {
            for case in matrix::for_device(&device) {
                if let Err(error) = case.verify(&device) {
                    failures.push(format!("{:?} {case:?}: {error:#}", device.info().arch));
                }
            }
        }
        assert!(failures.is_empty(), "{}", failures.join("\n"));
    }
}
