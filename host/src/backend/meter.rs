//! Counts the memory of one address space.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// A device's use of memory, from [`Device::memory_stats`](crate::Device::memory_stats).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryStats {
    /// Bytes held by tensors, graphs and scratch space.
    pub used_bytes: usize,
    /// The most that `used_bytes` has ever been.
    pub peak_used_bytes: usize,
    /// Bytes taken from the system: those in use, and those cached for reuse.
    pub reserved_bytes: usize,
    /// How many times the system has been asked for memory. On a GPU it stops growing once a
    /// program's sizes repeat.
    pub system_allocations: usize,
    /// How many writes have first given their tensor new storage, because it shared the old or
    /// repeated its elements. See [`without_copy_on_write`](crate::Device::without_copy_on_write).
    pub copies_on_write: usize,
    /// The size of all those copies.
    pub bytes_copied_on_write: usize,
}

#[derive(Default)]
pub(crate) struct Meter {
    used: AtomicUsize,
    peak_used: AtomicUsize,
    reserved: AtomicUsize,
    system_allocations: AtomicUsize,
    copies_on_write: AtomicUsize,
    bytes_copied_on_write: AtomicUsize,
}

impl Meter {
    pub fn reserve(&self, bytes: usize) {
        self.reserved.fetch_add(bytes, Relaxed);
        self.system_allocations.fetch_add(1, Relaxed);
    }

    pub fn release(&self, bytes: usize) {
        self.reserved.fetch_sub(bytes, Relaxed);
    }

    pub fn start_using(&self, bytes: usize) {
        let used = self.used.fetch_add(bytes, Relaxed) + bytes;
        if used > self.peak_used.load(Relaxed) {
            self.peak_used.fetch_max(used, Relaxed);
        }
    }

    pub fn stop_using(&self, bytes: usize) {
        self.used.fetch_sub(bytes, Relaxed);
    }

    pub fn count_copy_on_write(&self, bytes: usize) {
        self.copies_on_write.fetch_add(1, Relaxed);
        self.bytes_copied_on_write.fetch_add(bytes, Relaxed);
    }

    pub fn read(&self) -> MemoryStats {
        MemoryStats {
            used_bytes: self.used.load(Relaxed),
            peak_used_bytes: self.peak_used.load(Relaxed),
            reserved_bytes: self.reserved.load(Relaxed),
            system_allocations: self.system_allocations.load(Relaxed),
            copies_on_write: self.copies_on_write.load(Relaxed),
            bytes_copied_on_write: self.bytes_copied_on_write.load(Relaxed),
        }
    }
}
