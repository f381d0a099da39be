//! Pointers into the kernel's parameters.

use crate::Offset;
use core::marker::PhantomData;

/// A pointer to `T` among the kernel's parameters.
///
/// Reading a field needs none of this. Indexing a field at run time or taking its address would
/// copy the whole struct to local memory; through a `Param` it stays in the constant bank.
pub struct Param<'a, T> {
    address: u64,
    field: PhantomData<&'a T>,
}

impl<'a, T> Param<'a, T> {
    /// Points at `field`, a part of `params`, which is the kernel's own argument and not a copy.
    /// The caller is inlined into the kernel, for only there do the parameters have an address.
    #[inline(always)]
    #[track_caller]
    pub fn of<P>(params: &'a P, field: &'a T) -> Self {
        let offset = core::ptr::from_ref(field).addr() - core::ptr::from_ref(params).addr();
        // The builder gives every kernel's parameter this one name.
        let base: u64 = primitive!(
            ptx = ptx_pure!(reg64: u64, "mov.u64 {}, args;"),
            sim = crate::sim::param::base(core::ptr::from_ref(params).cast(), size_of::<P>()),
        );
        Param { address: base + offset as u64, field: PhantomData }
    }

    /// Points at one of its fields.
    ///
    /// # Safety
    /// `T` has a field of type `U` at `offset`, as `offset_of!` gives it.
    #[inline(always)]
    pub unsafe fn field<U>(self, offset: usize) -> Param<'a, U> {
        Param { address: self.address + offset as u64, field: PhantomData }
    }

    /// The address as the copy engine takes it.
    #[inline(always)]
    #[allow(dead_code, reason = "only the bodies of primitives call it")]
    pub(crate) fn generic_address(self) -> u64 {
        portable!(
            ptx = ptx_pure!(reg64: u64, "cvta.param.u64 {}, {};", in(reg64) self.address),
            host = self.address,
        )
    }
}

impl<'a, T, const N: usize> Param<'a, [T; N]> {
    /// Points at one element of the array.
    #[inline(always)]
    pub fn at(self, index: impl Offset) -> Param<'a, T> {
        Param { address: self.address + index.extend() * size_of::<T>() as u64, field: PhantomData }
    }
}

impl<T: Copy> Param<'_, T> {
    /// Reads the value, which is sized and aligned as an access through [`Global`](crate::Global).
    #[inline(always)]
    #[track_caller]
    pub fn load(self) -> T {
        primitive!(
            ptx = ptx_load!("ld.param", T, reg64, self.address),
            sim = crate::sim::param::load(self.address),
        )
    }
}

impl<T> Clone for Param<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Param<'_, T> {}

/// Brings all of the kernel's own argument into the constant cache. The first read of each 64 bytes
/// takes hundreds of cycles, which a short kernel had better spend before it waits for the previous one.
#[inline(always)]
pub fn warm_parameters<P>(params: &P) {
    warm_parameters_among(params, 0, 1);
}

/// As [`warm_parameters`], for long ones: this is the share of one of so many `warps`.
#[inline(always)]
pub fn warm_parameters_among<P>(params: &P, warp: u32, warps: u32) {
    const { assert!(align_of::<P>() >= 4, "the parameters are read as whole words") };
    let (first, mut any) = (Param::of(params, params), 0);
    let lines = size_of::<P>().div_ceil(64) as u32;
    for turn in 0..lines.div_ceil(warps) {
        let offset = 64 * (turn * warps + warp).min(lines - 1);
        any ^=
            Param::<u32> { address: first.address + u64::from(offset), field: PhantomData }.load();
    }
    crate::keep(any);
}
