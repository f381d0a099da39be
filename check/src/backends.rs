//! One test body on every backend.

pub use warpsmith::Arch;
use warpsmith::{Device, SimOptions};

/// The CPU backend.
pub fn cpu() -> Device {
    Device::cpu()
}

/// A simulated GPU so small that small problems loop, wrap their pipelines and split. It
/// records graphs, as a real one does.
pub fn small_sim(arch: Arch) -> Device {
    Device::sim_with(arch, SimOptions::new().multiprocessors(4).record_graphs(true))
}

/// The first GPU.
///
/// # Panics
/// If there is none: a GPU test never passes without a GPU.
pub fn cuda() -> Device {
    Device::cuda(0).unwrap_or_else(|error| panic!("this test needs a GPU: {error}"))
}

/// The first GPU, once for each tier that it can run.
///
/// # Panics
/// If there is none.
pub fn cuda_tiers() -> Vec<Device> {
    let gpu = cuda();
    let tiers = Arch::ALL.iter().filter(|&&arch| Some(arch) <= gpu.info().arch);
    tiers.map(|&arch| gpu.with_arch(arch).expect("a GPU runs the tiers below its own")).collect()
}

/// Turns each named `fn(&Device)`, which may return a `Result`, into five tests: `NAME::cpu`,
/// `NAME::sim_sm75`, `NAME::sim_sm80`, `NAME::sim_sm90a` and `NAME::cuda`.
#[macro_export]
macro_rules! on_every_backend {
    ($($body:ident),+ $(,)?) => {$(
        mod $body {
            use std::process::Termination;

            use $crate::backends::{self, Arch};

            #[test]
            fn cpu() -> impl Termination {
                super::$body(&backends::cpu())
            }

            #[test]
            fn sim_sm75() -> impl Termination {
                super::$body(&backends::small_sim(Arch::Sm75))
            }

            #[test]
            fn sim_sm80() -> impl Termination {
                super::$body(&backends::small_sim(Arch::Sm80))
            }

            #[test]
            fn sim_sm90a() -> impl Termination {
                super::$body(&backends::small_sim(Arch::Sm90a))
            }

            $crate::gpu_test! {
                fn cuda() -> impl Termination {
                    super::$body(&backends::cuda())
                }
            }
        }
    )+};
}

/// Declares tests that need a GPU. They are ignored where the build machine has none.
#[cfg(gpu_present)]
#[macro_export]
macro_rules! gpu_test {
    ($($test:item)+) => {$(
        #[test]
        $test
    )+};
}

/// Declares tests that need a GPU. They are ignored where the build machine has none.
#[cfg(not(gpu_present))]
#[macro_export]
macro_rules! gpu_test {
    ($($test:item)+) => {$(
        #[test]
        #[ignore = "needs a GPU"]
        $test
    )+};
}
