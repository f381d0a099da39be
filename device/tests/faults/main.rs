//! The simulator must catch a deliberately broken kernel of each kind, under every seed, and must
//! pass the same kernel with its one mistake mended.

mod asynchronous;
mod global;
mod launches;
mod memory;
mod overlap;
mod synchronisation;

use std::fs;
use std::path::Path;
use std::sync::Arc;

use warpsmith_device::sim::{self, Fault, FaultKind, Launch, Region};
use warpsmith_device::tma::{Swizzle, TensorMap, TensorMapSpec, TmaElement};
use warpsmith_device::{Arch, Global, Kernel};

const WORDS: u32 = 1024;
const SEEDS: u64 = 12;

#[repr(C)]
#[derive(Clone, Copy)]
struct Params {
    /// Tiles of 32 words by 8 rows of `output`.
    map: TensorMap,
    input: Global<u32>,
    output: Global<u32>,
    /// Whether the kernel makes its mistake.
    broken: bool,
}

#[repr(align(256))]
struct Buffer([u32; WORDS as usize]);

/// Runs two blocks, after `adjust` has had its say, and returns the output.
fn run(
    kernel: Kernel<Params>,
    broken: bool,
    adjust: impl Fn(&mut Launch<'_>),
) -> Result<Vec<u32>, Fault> {
    run_all(&[kernel], broken, adjust)
}

/// As [`run`], for several kernels on one stream.
fn run_all(
    kernels: &[Kernel<Params>],
    broken: bool,
    adjust: impl Fn(&mut Launch<'_>),
) -> Result<Vec<u32>, Fault> {
    let input = Buffer(std::array::from_fn(|index| index as u32));
    let mut output = Buffer([0; WORDS as usize]);
    let (owner, bytes) = (Arc::new(()), 4 * u64::from(WORDS));
    let region = |address, writable| Region {
        address,
        bytes,
        writable,
        allocation: Arc::downgrade(&owner) as _,
    };
    let regions =
        [region(input.0.as_ptr() as u64, false), region(output.0.as_mut_ptr() as u64, true)];
    let (address, element) = (regions[1].address, TmaElement::Bits32);
    let spec = TensorMapSpec::new(address, element, [32, 32], [0, 128], [32, 8], Swizzle::None);
    let params = Params {
        map: sim::encode_tensor_map(&spec).unwrap(),
        input: Global::from_address(regions[0].address),
        output: Global::from_address(regions[1].address),
        broken,
    };
    let stream = sim::Stream::default();
    for kernel in kernels.iter().map(|kernel| kernel.info().unwrap()) {
        let mut launch = Launch {
            kernel,
            grid: [2, 1, 1],
            cluster: 1,
            shared_bytes: kernel.bounds.shared,
            stream: &stream,
            overlaps_previous: false,
            params: (&raw const params).cast(),
            regions: &regions,
            arch: Arch::Sm90a,
            seed: 0,
        };
        adjust(&mut launch);
        // SAFETY: the parameters have the kernel's type, and the buffers outlive the call. The
        // kernels that race do so for plain numbers, on which nothing unsafe depends.
        unsafe { sim::launch(&launch) }?;
    }
    Ok(output.0.to_vec())
}

/// The last kernel's fault must be of this kind, mention `detail`, and name a line marked `// caught`.
#[track_caller]
fn assert_last_caught(
    kernels: &[Kernel<Params>],
    kind: FaultKind,
    detail: &str,
    adjust: impl Fn(&mut Launch<'_>),
) {
    for seed in 0..SEEDS {
        let adjust = |launch: &mut Launch<'_>| {
            launch.seed = seed;
            adjust(launch);
        };
        if let Err(fault) = run_all(kernels, false, adjust) {
            panic!("a false alarm with seed {seed}: {fault}");
        }
        let Err(fault) = run_all(kernels, true, adjust) else {
            panic!("not caught with seed {seed}")
        };
        let (message, origin) = (fault.to_string(), fault.origin.unwrap());
        assert!(fault.kind == kind && message.contains(detail), "seed {seed}: {message}");

        let (name, location) = (kernels[kernels.len() - 1].info().unwrap().name, origin.location);
        let (block, thread) = (origin.block, origin.thread);
        let place = format!("kernel {name}, block {block:?}, thread {thread}, at {location}");
        assert!(message.contains(&place), "{message}");
        let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(location.file());
        let source = fs::read_to_string(file).unwrap();
        let line = source.lines().nth(location.line() as usize - 1).unwrap();
        assert!(line.ends_with("// caught"), "seed {seed} blames `{line}`: {message}");
    }
}

#[track_caller]
fn assert_caught_with(
    kernel: Kernel<Params>,
    kind: FaultKind,
    detail: &str,
    adjust: impl Fn(&mut Launch<'_>),
) {
    assert_last_caught(&[kernel], kind, detail, adjust);
}

#[track_caller]
fn assert_caught(kernel: Kernel<Params>, kind: FaultKind, detail: &str) {
    assert_caught_with(kernel, kind, detail, |_| {});
}

/// Makes the two blocks one cluster.
fn clustered(launch: &mut Launch<'_>) {
    launch.cluster = 2;
}
