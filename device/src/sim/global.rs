//! Global memory: host memory, of which a launch may touch only its regions.

use std::sync::atomic::{AtomicU32, Ordering};

use bytemuck::Pod;

use super::Region;
use super::fault::{Checked, fail, require};
use super::order::View;
use super::scheduler::{execute, give_way};
use super::state::Cluster;

/// How often a thread may see the same value at the same address before it counts as stuck.
const POLL_LIMIT: u32 = 100_000;

/// A thread's latest atomic access, to recognise a spin that never ends.
#[derive(Default)]
pub(super) struct Polling {
    seen: (u64, u32),
    repeats: u32,
}

impl Region {
    #[inline]
    fn contains(&self, address: u64, bytes: u64) -> bool {
        let offset = address.wrapping_sub(self.address);
        offset <= self.bytes && bytes <= self.bytes - offset
    }
}

impl Cluster<'_> {
    #[inline]
    pub(super) fn check_global(
        &self,
        address: u64,
        bytes: usize,
        alignment: usize,
        write: bool,
    ) -> Checked {
        let regions = self.launch.regions;
        let allows = |r: &Region| r.contains(address, bytes as u64) && (r.writable || !write);
        if !regions.iter().any(allows) {
            return refuse(regions, address, bytes as u64, write);
        }
        require!(
            address & (alignment as u64 - 1) == 0,
            Misaligned,
            "global address {address:#x} is not a multiple of {alignment}"
        );
        require!(
            !self.launch.overlaps_previous
                || self.threads[self.current].view.covers(self.previous_kernel(), 1),
            Race,
            "a global access before the wait for the previous kernel, which this launch overlaps"
        );
        Ok(())
    }
}

#[cold]
fn refuse(regions: &[Region], address: u64, bytes: u64, write: bool) -> Checked {
    let verb = if write { "write" } else { "read" };
    let distance = |region: &Region| {
        let end = region.address + region.bytes;
        region.address.saturating_sub(address).max(address.saturating_sub(end))
    };
    let Some((index, nearest)) = regions.iter().enumerate().min_by_key(|(_, r)| distance(r)) else {
        fail!(OutOfBounds, "{verb} at global address {address:#x}, in a launch with no buffers");
    };
    let access = if nearest.writable { "writable" } else { "read-only" };
    fail!(
        OutOfBounds,
        "{verb} of {bytes} bytes at offset {} of the nearest buffer (number {index} of the launch, \
         {access}, {} bytes)",
        address.wrapping_sub(nearest.address) as i64,
        nearest.bytes
    );
}

#[inline(never)]
#[track_caller]
pub(crate) fn check(address: u64, bytes: usize, write: bool) {
    execute(|cluster| cluster.check_global(address, bytes, bytes.min(16), write));
}

/// `ld.global`.
#[inline]
#[track_caller]
pub(crate) fn load<T: Pod>(address: u64) -> T {
    check(address, size_of::<T>(), false);
    // SAFETY: the bytes lie in a region, which the launch vouches for.
    unsafe { (address as *const T).read_unaligned() }
}

/// `st.global`.
#[inline]
#[track_caller]
pub(crate) fn store<T: Pod>(address: u64, value: T) {
    check(address, size_of::<T>(), true);
    // SAFETY: the bytes lie in a writable region, which the launch vouches for.
    unsafe { (address as *mut T).write_unaligned(value) }
}

/// `griddepcontrol.wait`.
#[track_caller]
pub(crate) fn wait_for_previous_kernel() {
    execute(|cluster| {
        let agent = cluster.previous_kernel();
        let done = cluster.previous_kernel_done.get_or_insert_with(|| View::of(agent, 1)).clone();
        cluster.acquire(cluster.current, &done);
        Ok(())
    });
}

/// `atom.acq_rel`: replaces a word by its `update`, and returns what it held.
#[track_caller]
pub(crate) fn atomic(address: u64, update: &dyn Fn(u32) -> u32) -> u32 {
    let before = execute(|cluster| {
        cluster.check_global(address, 4, 4, true)?;
        // SAFETY: the word is aligned and in a writable region, which the launch vouches for.
        let word = unsafe { AtomicU32::from_ptr(address as *mut u32) };
        let before = word.update(Ordering::AcqRel, Ordering::Acquire, update);
        let polling = &mut cluster.thread().polling;
        let repeats = if polling.seen == (address, before) { polling.repeats + 1 } else { 0 };
        *polling = Polling { seen: (address, before), repeats };
        require!(repeats < POLL_LIMIT, Deadlock, "a spin on a global word that stays {before}");
        Ok(before)
    });
    give_way();
    before
}
