//! Programmatic dependent launch for kernels that were not written for it.
//!
//! A launch that may overlap the previous one costs the driver less time, and leaves a shorter gap
//! on the GPU. Any kernel can be launched so if its first instruction waits for the previous one.
//! That instruction needs PTX for sm_90; adding it as a module is loaded saves shipping one more
//! copy of every portable kernel.

use std::borrow::Cow;

const WAIT: &str = "griddepcontrol.wait;";

/// The first driver whose graphs can hold such launches.
pub(super) const OLDEST_DRIVER: (u32, u32) = (12, 3);

/// When a loaded kernel may start before the previous one has finished.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Overlap {
    Never,
    /// The kernel places its own wait, so its launcher knows best.
    OnRequest,
    Always,
}

impl Overlap {
    pub fn applies(self, is_requested: bool) -> bool {
        self == Self::Always || (self == Self::OnRequest && is_requested)
    }
}

/// The text to load for a module, given whether the stream can overlap launches at all.
pub(super) fn prepare(ptx: &str, can_overlap: bool) -> (Cow<'_, str>, Overlap) {
    if !can_overlap {
        return (ptx.into(), Overlap::Never);
    }
    if ptx.contains(WAIT) {
        return (ptx.into(), Overlap::OnRequest);
    }
    wait_first(ptx).map_or((ptx.into(), Overlap::Never), |text| (text.into(), Overlap::Always))
}

fn wait_first(ptx: &str) -> Option<String> {
    let (before, rest) = ptx.split_once(".target ")?;
    let (_, rest) = rest.split_once('\n')?;
    let entry = rest.find(".entry ")?;
    let (head, body) = rest.split_at(entry + rest[entry..].find('{')? + 1);
    Some(format!("{before}.target sm_90a\n{head}\n{WAIT}{body}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_wait_opens_the_entry_and_is_added_once() {
        let module = |target: &str, first: &str| {
            let table = ".global .b8 table[2] = {1, 2};";
            format!(".version 8.0\n.target {target}\n{table}\n.entry k()\n{{{first}\nret;\n}}\n")
        };
        let (portable, waiting) = (module("sm_80", ""), module("sm_90a", "\ngriddepcontrol.wait;"));
        assert_eq!(prepare(&portable, true), (Cow::from(&waiting), Overlap::Always));
        assert_eq!(prepare(&waiting, true), (Cow::from(&waiting), Overlap::OnRequest));
        assert_eq!(prepare(&portable, false), (Cow::from(&portable), Overlap::Never));
    }
}
