//! Where a kernel's PTX comes from.

use std::borrow::Cow;
use std::fmt::Write;
use std::io::Read;

use lzma_rust2::LzmaReader;
use warpsmith_device::{Arch, Ptx};

use crate::{Error, Result};

/// Modules that are compressed together. For each in turn: the kernel, its tier's place in
/// [`Arch::ALL`], and the length of its text.
type Archive = (&'static [u8], &'static [(&'static str, usize, usize)]);

/// The library's own modules.
static SHIPPED: &[Archive] = include!(concat!(env!("OUT_DIR"), "/ptx.rs"));

/// For the classes of registers that have them, the letters of their hundreds.
static HUNDREDS: &[(char, &str)] = include!(concat!(env!("OUT_DIR"), "/hundreds.rs"));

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
            Self::Shipped => {
                SHIPPED.iter().find_map(|archive| unpack(archive, kernel, tier)).map(Cow::Owned)
            }
        };
        text.ok_or_else(|| Error::invalid("launch", format!("no {tier} PTX for kernel {kernel}")))
    }
}

/// The text of a module, if the archive holds it. Those that follow it stay packed.
fn unpack(&(bytes, contents): &Archive, kernel: &str, tier: Arch) -> Option<String> {
    let index =
        contents.iter().position(|&(name, place, _)| name == kernel && Arch::ALL[place] == tier)?;
    let start = contents[..index].iter().map(|&(.., len)| len).sum();
    let mut text = vec![0; start + contents[index].2];
    LzmaReader::new_mem_limit(bytes, u32::MAX, None).ok()?.read_exact(&mut text).ok()?;
    with_register_names(str::from_utf8(&text[start..]).ok()?)
}

/// Undoes the builder's `registers::relative`, which describes the code and the names.
fn with_register_names(coded: &str) -> Option<String> {
    let (mut pieces, mut counts) = (coded.split('#'), [0usize; 256]);
    let mut text = pieces.next()?.to_owned();
    for piece in pieces {
        let (class, digits) = (piece.bytes().next()?, piece.get(1..)?);
        let (age, rest) = digits.split_at(digits.bytes().take_while(u8::is_ascii_digit).count());
        let count = &mut counts[usize::from(class)];
        let number = count.checked_sub(age.parse().ok()?)?;
        *count += usize::from(number == *count);
        let letters = HUNDREDS.iter().find(|&&(own, _)| own == class.into());
        let hundred = letters.and_then(|(_, it)| it.as_bytes().get((number / 100).checked_sub(1)?));
        let (letter, number) = hundred.map_or((class, number), |&letter| (letter, number % 100));
        write!(text, "{}{number}{rest}", char::from(letter)).ok()?;
    }
    Some(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_shipped_module_unpacks_to_its_kernel_from_under_a_twentieth_of_the_size() {
        let (mut packed, mut unpacked) = (0, 0);
        let mut seen = std::collections::HashSet::new();
        for &(bytes, contents) in SHIPPED {
            for &(kernel, place, _) in contents {
                let tier = Arch::ALL[place];
                assert!(seen.insert((kernel, place)), "two kernels are named {kernel}");
                let text = Modules::Shipped.text(kernel, tier).unwrap();
                let parts = [format!(".target {tier}"), format!(".entry {kernel}(")];
                assert!(parts.iter().all(|part| text.contains(part)), "{kernel} for {tier}");
                assert!(text.trim_end().ends_with('}'), "{kernel} for {tier} is cut short");
                unpacked += text.len();
            }
            packed += bytes.len();
        }
        assert!(packed * 20 < unpacked, "{packed} bytes for {unpacked}");
    }

    #[test]
    fn a_shipped_module_is_the_text_of_its_file() {
        let file = include_str!("../../../../ptx/elementwise/copy_u8_8_16.sm_75.ptx");
        assert!(file.contains(" A0,") && file.contains(" a0,"), "it has too few registers");
        assert!(Modules::Shipped.text("copy_u8_8_16", Arch::Sm75).unwrap() == file);
    }

    #[test]
    fn registers_get_the_names_that_the_builder_gave_them() {
        let text = with_register_names(&("#r0 ".repeat(2701) + "#r2 #d0 #d1 #p0")).unwrap();
        assert!(text.contains(" r99 A0 ") && text.ends_with(" Z99 r2700 Z99 d0 d0 p0"));
    }
}
