//! The kernel's parameters, read through an address.

use super::fault::{Checked, require};
use super::scheduler::execute;
use super::state::Cluster;

impl Cluster<'_> {
    /// On a GPU the parameters start at an aligned address, so alignment is that of the offset.
    pub(super) fn check_param(&self, address: u64, bytes: usize, alignment: usize) -> Checked {
        let (offset, size) = (address.wrapping_sub(self.launch.params as u64), self.params_bytes);
        require!(
            offset <= size && bytes as u64 <= size - offset,
            OutOfBounds,
            "{bytes} bytes at offset {} of {size} bytes of parameters",
            offset as i64
        );
        require!(
            offset.is_multiple_of(alignment as u64),
            Misaligned,
            "parameter offset {offset} is not a multiple of {alignment}"
        );
        Ok(())
    }
}

/// The address of the parameters, which the kernel claims are the `bytes` at `params`.
#[track_caller]
pub(crate) fn base(params: *const u8, bytes: usize) -> u64 {
    execute(|cluster| {
        let genuine = params == cluster.launch.params;
        require!(genuine, OutOfBounds, "`Param::of` was not given the kernel's own argument");
        cluster.params_bytes = cluster.params_bytes.max(bytes as u64);
        Ok(params as u64)
    })
}

#[track_caller]
fn check(address: u64, bytes: usize) {
    execute(|cluster| cluster.check_param(address, bytes, bytes.min(16)));
}

/// `ld.param`.
#[inline]
#[track_caller]
pub(crate) fn load<T: Copy>(address: u64) -> T {
    check(address, size_of::<T>());
    // SAFETY: the bytes lie within the parameters, and a `Param<T>` points at a `T` there.
    unsafe { (address as *const T).read_unaligned() }
}
