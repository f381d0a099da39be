//! The instances of the attention kernels.

use std::sync::LazyLock;

use warpsmith_device::instance::Instance;
use warpsmith_device::{Arch, DType, warp};
use warpsmith_kernels::attention::{self as kernels, DECODE_ROWS, GROUP_ROWS, STEP_KEYS, THREADS};

/// Those of a block, but on Hopper.
pub(super) const WARPS: u32 = THREADS / warp::SIZE;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kernel {
    Decode,
    Hopper,
    Plain,
    Warps,
}

/// One instance of a kernel.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Variant {
    pub instance: Instance,
    pub kernel: Kernel,
    /// The lowest that it runs on.
    pub tier: Arch,
    pub dtype: DType,
    pub is_exact: bool,
    /// The most rows of a block.
    pub rows: u32,
    /// Its columns of the output.
    pub columns: u32,
    /// The keys that it takes at a time.
    pub step_keys: u32,
}

impl Variant {
    fn new(kernel: Kernel, instance: Instance) -> Option<Self> {
        let number = |name| instance.number(name);
        let (rows, step_keys) = match kernel {
            Kernel::Decode => (DECODE_ROWS, WARPS * number("KEYS")?),
            Kernel::Hopper => (GROUP_ROWS * number("GROUPS")?, number("KEYS")?),
            Kernel::Plain | Kernel::Warps => (WARPS * number("ROWS")?, STEP_KEYS),
        };
        Some(Variant {
            instance,
            kernel,
            tier: instance.info.tiers[0],
            dtype: instance.dtype("T")?,
            is_exact: number("EXACT") == Some(1),
            rows,
            columns: number("HEAD").or_else(|| Some(number("WIDTH")? * number("CHUNKS")?))?,
            step_keys,
        })
    }
}

/// Those with the fewest columns first.
pub(super) static VARIANTS: LazyLock<Vec<Variant>> = LazyLock::new(|| {
    let lists = [
        (Kernel::Decode, &kernels::decode_instances()[..]),
        (Kernel::Hopper, &kernels::wgmma_attention_instances()),
        (Kernel::Plain, &kernels::plain_attention_instances()),
        (Kernel::Warps, &kernels::warps_instances()),
        (Kernel::Warps, &kernels::turing_instances()),
    ];
    let mut variants = Vec::new();
    for (kernel, instances) in lists {
        variants.extend(instances.iter().filter_map(|&instance| Variant::new(kernel, instance)));
    }
    variants.sort_by_key(|variant| variant.columns);
    variants
});
