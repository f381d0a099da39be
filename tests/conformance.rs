//! The simulator against the hardware: against the results kept from an H100 everywhere, and
//! against the GPU itself where there is one.

use std::collections::BTreeMap;

use warpsmith::Arch;
use warpsmith_check::conformance::{digest, probes};
use warpsmith_check::{backends, gpu_test};

/// The output of `warpsmith check --device cuda --filter conformance --verbose`.
const H100: &str = include_str!("conformance-h100.txt");

#[test]
fn the_simulator_writes_what_an_h100_wrote() {
    let kept = H100.lines().filter_map(|line| line.strip_prefix("ok")?.trim().split_once(": "));
    let (kept, probes): (BTreeMap<_, _>, _) = (kept.collect(), probes());
    for &arch in Arch::ALL {
        let device = backends::small_sim(arch);
        for probe in probes.iter().filter(|probe| probe.runs_on(arch)) {
            let (name, words) = (probe.name.as_str(), probe.run(&device).unwrap());
            let simulated = format!("{:016x}", digest(&words));
            assert_eq!(kept.get(name), Some(&simulated.as_str()), "{name} on {arch}");
        }
    }
    assert_eq!(kept.len(), probes.len(), "a kept result has no probe, or two probes share a name");
}

gpu_test! {
    fn the_simulator_writes_what_this_gpu_writes() {
        for device in backends::cuda_tiers() {
            let arch = device.info().arch.unwrap();
            for probe in probes().iter().filter(|probe| probe.runs_on(arch)) {
                probe.check(&device).unwrap_or_else(|error| panic!("{} on {arch}: {error:#}", probe.name));
            }
        }
    }
}
