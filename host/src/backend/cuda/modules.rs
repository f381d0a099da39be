//! Where a kernel's PTX comes from.

use std::borrow::Cow;

use warpsmith_device::{Arch, Ptx};

use crate::{Error, Result};

/// The library's own modules: the kernel, its tier's place in [`Arch::ALL`], and the deflated text.
static SHIPPED: &[(&str, usize, &[u8])] = include!(concat!(env!("OUT_DIR"), "/ptx.rs"));

#[derive(Clone, Copy)]
pub(crate) enum Modules<'a> {
    Shipped,
    /// The table that `warpsmith-builder` wrote for another crate.
    Table(&'a [Ptx]),
}

impl Modules<'_> {
    /// The module of one kernel. A shipped one is unpacked now, and need not be kept.
    pub(super) fn text(self, kernel: &str, tier: Arch) -> Result<Cow<'static, str>> {
        let text = match self {
            Self::Table(table) => table
                .iter()
                .find(|ptx| ptx.kernel == kernel && ptx.arch == tier)
                .map(|ptx| ptx.text.into()),
            Self::Shipped => SHIPPED
                .iter()
                .find(|&&(name, place, _)| name == kernel && Arch::ALL[place] == tier)
                .and_then(|(.., deflated)| miniz_oxide::inflate::decompress_to_vec(deflated).ok())
                .and_then(|bytes| String::from_utf8(bytes).ok().map(Cow::Owned)),
        };
        text.ok_or_else(|| Error::invalid("launch", format!("no {tier} PTX for kernel {kernel}")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_shipped_module_unpacks_to_its_kernel_from_under_a_third_of_the_size() {
        let (mut packed, mut unpacked) = (0, 0);
        for &(kernel, place, deflated) in SHIPPED {
            let tier = Arch::ALL[place];
            let text = Modules::Shipped.text(kernel, tier).unwrap();
            let parts = [format!(".target {tier}"), format!(".entry {kernel}(")];
            assert!(parts.iter().all(|part| text.contains(part)), "{kernel} for {tier}");
            assert!(text.trim_end().ends_with('}'), "{kernel} for {tier} is cut short");
            (packed, unpacked) = (packed + deflated.len(), unpacked + text.len());
        }
        assert!(packed * 3 < unpacked, "{packed} bytes for {unpacked}");
    }
}
