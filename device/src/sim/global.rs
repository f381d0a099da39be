//! Global memory: host memory, of which a launch may touch only its regions.

use std::ops::Range;

use bytemuck::Pod;

use super::fault::{Checked, fail, require};
use super::history::{Contents, Mark, Use, lines};
use super::order::Agent;
use super::scheduler::execute;
use super::state::Cluster;
use super::{Launch, Region};

impl Region {
    pub(super) fn range(&self) -> Range<u64> {
        self.address..self.address + self.bytes
    }

    #[inline]
    fn contains(&self, address: u64, bytes: u64) -> bool {
        let offset = address.wrapping_sub(self.address);
        offset <= self.bytes && bytes <= self.bytes - offset
    }
}

impl Launch<'_> {
    /// The number of a region that allows an access.
    #[inline]
    fn locate(&self, address: u64, bytes: usize, alignment: usize, write: bool) -> Checked<usize> {
        let allows = |r: &Region| r.contains(address, bytes as u64) && (r.writable || !write);
        let Some(region) = self.regions.iter().position(allows) else {
            return refuse(self.regions, address, bytes as u64, write);
        };
        require!(
            address & (alignment as u64 - 1) == 0,
            Misaligned,
            "global address {address:#x} is not a multiple of {alignment}"
        );
        Ok(region)
    }

    /// Only such bytes can be raced for, so no history is kept of the others.
    #[inline]
    fn may_write(&self, range: &Range<u64>) -> bool {
        let meets = |r: &Region| r.address < range.end && range.start < r.address + r.bytes;
        self.regions.iter().any(|region| region.writable && meets(region))
    }

    pub(super) fn describe(&self, address: u64) -> String {
        let mut numbered = self.regions.iter().enumerate();
        match numbered.find(|(_, region)| region.contains(address, 1)) {
            Some((index, region)) => format!("byte {} of buffer {index}", address - region.address),
            None => format!("global address {address:#x}"),
        }
    }
}

impl Cluster<'_> {
    /// Checks and records a read that `agent` makes on behalf of the running thread.
    #[inline]
    pub(super) fn read_global(
        &mut self,
        address: u64,
        bytes: usize,
        alignment: usize,
        kind: Use,
        agent: Agent,
    ) -> Checked {
        let region = self.launch.locate(address, bytes, alignment, false)?;
        let range = address..address + bytes as u64;
        self.check_overlap(region, &range, kind)?;
        match self.launch.may_write(&range) {
            true => self.check_races(&range, &[], kind, agent),
            false => Ok(()),
        }
    }

    /// The same for a write of `data`, which the caller makes.
    #[inline]
    pub(super) fn write_global(
        &mut self,
        address: u64,
        data: &[u8],
        kind: Use,
        agent: Agent,
    ) -> Checked {
        let region = self.launch.locate(address, data.len(), data.len().min(16), true)?;
        let range = address..address + data.len() as u64;
        self.check_overlap(region, &range, kind)?;
        self.check_races(&range, data, kind, agent)
    }

    fn check_races(&mut self, range: &Range<u64>, data: &[u8], kind: Use, agent: Agent) -> Checked {
        let (current, time, turn) = (self.current, self.now, self.turn as u32);
        let (thread, site) = (current as u16, self.threads[current].site);
        for (number, bytes) in lines(range) {
            let mark = Mark { bytes, kind, agent, time, turn, thread, site };
            let contents = Contents::of(data, range.start, number);
            let with_earlier = self.conflict_with_earlier(number, &mark, &contents);
            let (view, line) = (&self.threads[current].view, self.history.line(number));
            let follows = |m: &Mark| m.agent == current as Agent || view.covers(m.agent, m.time);
            if let Some(conflict) =
                with_earlier.or_else(|| line.conflict(&mark, &contents, follows))
            {
                fail!(Race, "{}", self.ledger.explain(&conflict));
            }
            line.note(mark, &contents, follows);
        }
        Ok(())
    }

    /// Ends the running thread's `cp.async` from `source`, as a read that `agent` makes now.
    pub(super) fn land_global(&mut self, source: &Range<u64>, agent: Agent) {
        if !source.is_empty() && self.launch.may_write(source) {
            for (number, bytes) in lines(source) {
                self.history.line(number).land(bytes, self.current as u16, (agent, self.now));
            }
        }
    }
}

#[cold]
fn refuse(regions: &[Region], address: u64, bytes: u64, write: bool) -> Checked<usize> {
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
fn check_read(address: u64, bytes: usize, kind: Use) {
    execute(|cluster| {
        cluster.read_global(address, bytes, bytes.min(16), kind, cluster.current as Agent)
    });
}

#[inline(never)]
#[track_caller]
fn check_store(address: u64, data: &[u8]) {
    execute(|cluster| cluster.write_global(address, data, Use::Store, cluster.current as Agent));
}

#[inline]
#[track_caller]
fn read<T: Pod>(address: u64, kind: Use) -> T {
    check_read(address, size_of::<T>(), kind);
    // SAFETY: the bytes lie in a region, which the launch vouches for.
    unsafe { (address as *const T).read_unaligned() }
}

/// `ld.global`.
#[inline]
#[track_caller]
pub(crate) fn load<T: Pod>(address: u64) -> T {
    read(address, Use::Load)
}

/// `ld.global.nc`.
#[inline]
#[track_caller]
pub(crate) fn load_readonly<T: Pod>(address: u64) -> T {
    read(address, Use::ReadOnlyLoad)
}

/// `st.global`.
#[inline]
#[track_caller]
pub(crate) fn store<T: Pod>(address: u64, value: T) {
    check_store(address, bytemuck::bytes_of(&value));
    // SAFETY: the bytes lie in a writable region, which the launch vouches for.
    unsafe { (address as *mut T).write_unaligned(value) }
}

/// `prefetch.global.L2`. Every write passes through L2, so this races with nothing.
#[track_caller]
pub(crate) fn prefetch(address: u64, bytes: usize) {
    execute(|cluster| cluster.launch.locate(address, bytes, bytes.min(16), false));
}
