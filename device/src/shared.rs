//! Pointers into the block's shared memory.

use bytemuck::Pod;
use core::marker::PhantomData;

#[cfg(target_arch = "nvptx64")]
core::arch::global_asm!(".extern .shared .align 1024 .b8 shared_memory[];");

/// A pointer to `T` in the block's shared memory. Accesses are sized as [`Global`](crate::Global)'s.
#[repr(transparent)]
pub struct Shared<T> {
    address: u32,
    element: PhantomData<fn() -> T>,
}

impl<T> Shared<T> {
    /// The start of the block's shared memory, aligned to 1024 bytes. It starts uninitialised.
    #[inline(always)]
    #[track_caller]
    pub fn base() -> Self {
        Self::from_address(primitive!(
            ptx = ptx_pure!(reg32: u32, "mov.u32 {}, shared_memory;"),
            sim = crate::sim::shared::BASE,
        ))
    }

    /// A pointer to this byte address of the shared window.
    #[inline(always)]
    pub const fn from_address(address: u32) -> Self {
        Shared { address, element: PhantomData }
    }

    /// The byte address in the shared window.
    #[inline(always)]
    pub const fn address(self) -> u32 {
        self.address
    }

    /// The same address, as a pointer to `U`.
    #[inline(always)]
    pub const fn cast<U>(self) -> Shared<U> {
        Shared::from_address(self.address)
    }

    /// The pointer `count` elements on.
    #[inline(always)]
    pub const fn add(self, count: u32) -> Self {
        Self::from_address(self.address.wrapping_add(count.wrapping_mul(size_of::<T>() as u32)))
    }
}

impl<T: Pod> Shared<T> {
    /// Reads one element.
    #[inline(always)]
    #[track_caller]
    pub fn load(self) -> T {
        primitive!(
            ptx = ptx_load!("ld.shared", T, reg32, self.address),
            sim = crate::sim::shared::load(self.address),
        )
    }

    /// Writes one element.
    #[inline(always)]
    #[track_caller]
    pub fn store(self, value: T) {
        primitive!(
            ptx = ptx_store!("st.shared", T, reg32, self.address, value),
            sim = crate::sim::shared::store(self.address, value),
        )
    }

    /// Reads `N` elements in one access.
    #[inline(always)]
    #[track_caller]
    pub fn load_array<const N: usize>(self) -> [T; N] {
        self.cast().load()
    }

    /// Writes `N` elements in one access.
    #[inline(always)]
    #[track_caller]
    pub fn store_array<const N: usize>(self, values: [T; N]) {
        self.cast().store(values)
    }
}

impl<T> Clone for Shared<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Shared<T> {}
