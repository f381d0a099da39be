//! The compiled tiled kernels, read from their `#[kernel]` lists.

use std::sync::LazyLock;

use warpsmith_device::instance::Instance;
use warpsmith_kernels::conv::tiled;

use super::packing::Packing;
use crate::plan::units::Units;
use crate::{Arch, DType};

/// One instance of a kernel.
#[derive(Debug)]
pub(crate) struct Variant {
    pub instance: Instance,
    /// The rows and columns of a warp.
    pub(super) tile: [usize; 2],
    /// Its row in the table of costs, which it shares with those that differ only in type and tier.
    pub(super) name: String,
    /// Its place in [`VARIANTS`].
    pub(super) index: usize,
    units: Units,
}

pub(super) static VARIANTS: LazyLock<Vec<Variant>> = LazyLock::new(|| {
    use Units::*;
    let lists: [(_, _, &[Instance]); _] = [
        ("conv_mma", TensorCores, &tiled::conv_mma_instances()),
        ("conv_mma", TensorCores, &tiled::conv_mma_turing_instances()),
        ("conv_mma", TensorCores, &tiled::conv_mma_snake_instances()),
        ("conv_split", Split, &tiled::conv_split_instances()),
        ("conv_fma", Fma, &tiled::conv_fma_instances()),
        ("conv_fma", Fma, &tiled::conv_fma_turing_instances()),
    ];
    let mut variants = Vec::new();
    for (kernel, units, instances) in lists {
        for &instance in instances {
            let [rows, columns] = ["ROWS", "COLUMNS"]
                .map(|size| instance.number(size).expect("each kernel lists its tiles"));
            let (tile, name) =
                ([rows as usize, columns as usize], format!("{kernel}_{rows}x{columns}"));
            variants.push(Variant { instance, tile, name, index: variants.len(), units });
        }
    }
    variants
});

impl Variant {
    /// Whether it applies Snake to the input that it gathers.
    pub(super) fn snakes(&self) -> bool {
        self.instance.info.name.contains("snake")
    }

    /// Those that read this packing on this tier. Turing's own serve no other.
    pub(super) fn serving(packing: &Packing, arch: Arch) -> impl Iterator<Item = &'static Self> {
        Self::reading(packing, arch).filter(|variant| !variant.snakes())
    }

    /// The same kernel with Snake, if there is one.
    pub(super) fn snaking(&self, packing: &Packing, arch: Arch) -> Option<&'static Self> {
        Self::reading(packing, arch).find(|twin| twin.snakes() && twin.name == self.name)
    }

    fn reading(packing: &Packing, arch: Arch) -> impl Iterator<Item = &'static Self> {
        let runs = move |&tier: &Arch| tier == arch || (tier == Arch::Sm80 && arch > tier);
        VARIANTS.iter().filter(move |variant| {
            variant.units == packing.units
                && variant.instance.info.tiers.iter().any(runs)
                && variant.instance.dtype("T").unwrap_or(DType::F32) == packing.float.dtype()
        })
    }
}
