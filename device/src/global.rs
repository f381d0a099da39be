//! Pointers into global memory.

use bytemuck::Pod;
use core::{fmt, marker::PhantomData};

/// An integer that can count elements.
pub trait Offset: Copy + sealed::Extend {}

pub(crate) mod sealed {
    pub trait Extend {
        fn extend(self) -> u64;
    }
}

macro_rules! offsets {
    ($($ty:ty),*) => {$(
        impl Offset for $ty {}

        impl sealed::Extend for $ty {
            #[inline(always)]
            fn extend(self) -> u64 {
                self as u64
            }
        }
    )*};
}
offsets!(u32, u64, usize, i32, i64, isize);

/// A pointer to `T` in global memory.
///
/// An access moves 1, 2, 4, 8 or a multiple of 16 bytes, and is aligned to that size or to 16.
#[repr(transparent)]
pub struct Global<T> {
    address: u64,
    element: PhantomData<fn() -> T>,
}

impl<T> Global<T> {
    /// Stands for an absent optional argument.
    pub const NULL: Self = Self::from_address(0);

    /// A pointer to this byte address.
    #[inline(always)]
    pub const fn from_address(address: u64) -> Self {
        Global { address, element: PhantomData }
    }

    /// The byte address.
    #[inline(always)]
    pub const fn address(self) -> u64 {
        self.address
    }

    /// Whether this is [`NULL`](Self::NULL).
    #[inline(always)]
    pub const fn is_null(self) -> bool {
        self.address == 0
    }

    /// The same address, as a pointer to `U`.
    #[inline(always)]
    pub const fn cast<U>(self) -> Global<U> {
        Global::from_address(self.address)
    }

    /// The pointer `count` elements on. It may leave the allocation as long as it is not used.
    #[allow(clippy::should_implement_trait, reason = "named after `<*const T>::add`")]
    #[inline(always)]
    pub fn add(self, count: impl Offset) -> Self {
        let bytes = count.extend().wrapping_mul(size_of::<T>() as u64);
        Self::from_address(self.address.wrapping_add(bytes))
    }

    /// The pointer `bytes` further on, as a step of a walk. The optimiser would turn a chain of
    /// [`add`](Self::add)s into multiples of the stride, and hold each of them in registers.
    #[doc(hidden)]
    #[inline(always)]
    pub fn stepped(self, bytes: u64) -> Self {
        Self::from_address(portable!(
            ptx = ptx_pure!(reg64: u64, "add.u64 {}, {}, {};", in(reg64) self.address, in(reg64) bytes),
            host = self.address.wrapping_add(bytes),
        ))
    }
}

impl<T: Pod> Global<T> {
    /// Reads one element.
    #[inline(always)]
    #[track_caller]
    pub fn load(self) -> T {
        primitive!(
            ptx = ptx_load!("ld.global", T, reg64, self.address),
            sim = crate::sim::global::load(self.address),
        )
    }

    /// Reads memory that nothing writes during this launch, so the load may pass earlier stores.
    #[inline(always)]
    #[track_caller]
    pub fn load_readonly(self) -> T {
        primitive!(
            ptx = ptx_load!("ld.global.nc", T, reg64, self.address),
            sim = crate::sim::global::load_readonly(self.address),
        )
    }

    /// As [`load_readonly`](Self::load_readonly), for a small table that every block reads: it
    /// stays in this multiprocessor's cache while other data streams through.
    #[inline(always)]
    #[track_caller]
    pub fn load_often(self) -> T {
        primitive!(
            ptx = ptx_load!("ld.global.nc.L1::evict_last", T, reg64, self.address),
            sim = crate::sim::global::load_readonly(self.address),
        )
    }

    /// Reads data that streams through, and leaves this multiprocessor's cache to what is read again.
    /// The rest of its cache line comes to L2 with it.
    #[inline(always)]
    #[track_caller]
    pub fn load_once(self) -> T {
        primitive!(
            ptx = ptx_load!("ld.global.L1::no_allocate.L2::128B", T, reg64, self.address),
            sim = crate::sim::global::load(self.address),
        )
    }

    /// Reads from L2, past this multiprocessor's cache: for what another block has just written.
    #[inline(always)]
    #[track_caller]
    pub fn load_fresh(self) -> T {
        primitive!(
            ptx = ptx_load!("ld.global.cg", T, reg64, self.address),
            sim = crate::sim::global::load(self.address),
        )
    }

    /// The same address, worked out here and not where it is first used.
    #[doc(hidden)]
    #[inline(always)]
    pub fn pinned(self) -> Self {
        Self::from_address(crate::unhoisted(self.address))
    }

    /// Starts to bring this element's part of a cache line into L2, and does not wait. It races
    /// with nothing, so it may come before the wait for the previous kernel.
    #[inline(always)]
    #[track_caller]
    pub fn prefetch(self) {
        primitive!(
            ptx = ptx!("prefetch.global.L2 [{}];", in(reg64) self.address),
            sim = crate::sim::global::prefetch(self.address, size_of::<T>()),
        )
    }

    /// Reads an element of two or four bytes into the low bits of a word, or gives 0 unless `wanted`.
    ///
    /// Many of these can be in flight together. An array of halves that is filled under `if`s is
    /// packed as it goes, which waits for each load in turn.
    #[doc(hidden)]
    #[inline(always)]
    #[track_caller]
    pub fn load_word_if(self, wanted: impl Into<u32>) -> u32 {
        let wanted = wanted.into();
        const { assert!(matches!(size_of::<T>(), 2 | 4)) };
        primitive!(
            ptx = ptx_value!(
                reg32: u32,
                "{{ .reg .pred p; setp.ne.b32 p, {2}, 0; mov.b32 {0}, 0; @p ld.global.u{3} {0}, [{1}]; }}",
                in(reg64) self.address, in(reg32) wanted, const 8 * size_of::<T>()
            ),
            sim = match (wanted != 0, size_of::<T>()) {
                (false, _) => 0,
                (true, 2) => self.cast::<u16>().load().into(),
                (true, _) => self.cast::<u32>().load(),
            },
        )
    }

    /// Reads an element of 4, 8 or 16 bytes, or gives zeros unless `wanted` is true or has a bit set.
    /// Unlike an `if`, it is never a branch.
    #[doc(hidden)]
    #[inline(always)]
    #[track_caller]
    pub fn load_if(self, wanted: impl Into<u32>) -> T {
        let wanted = wanted.into();
        primitive!(
            ptx = {
                let (mut w, from) = ([0u32; 4], self.address);
                match size_of::<T>() {
                    4 => {
                        ptx_if!(wanted, "ld.global.b32 {}, [{}];", inout(reg32) w[0], in(reg64) from)
                    }
                    8 => {
                        ptx_if!(wanted, "ld.global.v2.b32 {{{}, {}}}, [{}];", inout(reg32) w[0], inout(reg32) w[1], in(reg64) from)
                    }
                    16 => ptx_if!(
                        wanted, "ld.global.v4.b32 {{{}, {}, {}, {}}}, [{}];",
                        inout(reg32) w[0], inout(reg32) w[1], inout(reg32) w[2], inout(reg32) w[3], in(reg64) from
                    ),
                    _ => unreachable!(),
                }
                w.as_ptr().cast::<T>().read_unaligned()
            },
            sim = if wanted != 0 { self.load() } else { T::zeroed() },
        )
    }

    /// As [`load_if`](Self::load_if), for writing 2, 4, 8 or 16 bytes.
    #[doc(hidden)]
    #[inline(always)]
    #[track_caller]
    pub fn store_if(self, wanted: impl Into<u32>, value: T) {
        let wanted = wanted.into();
        primitive!(
            ptx = {
                let (from, to) = (&raw const value, self.address);
                let w = |i: usize| from.cast::<u32>().add(i).read_unaligned();
                match size_of::<T>() {
                    2 => {
                        ptx_if!(wanted, "st.global.b16 [{}], {};", in(reg64) to, in(reg16) from.cast::<u16>().read_unaligned())
                    }
                    4 => ptx_if!(wanted, "st.global.b32 [{}], {};", in(reg64) to, in(reg32) w(0)),
                    8 => {
                        ptx_if!(wanted, "st.global.v2.b32 [{}], {{{}, {}}};", in(reg64) to, in(reg32) w(0), in(reg32) w(1))
                    }
                    16 => ptx_if!(
                        wanted, "st.global.v4.b32 [{}], {{{}, {}, {}, {}}};",
                        in(reg64) to, in(reg32) w(0), in(reg32) w(1), in(reg32) w(2), in(reg32) w(3)
                    ),
                    _ => unreachable!(),
                }
            },
            sim = if wanted != 0 {
                self.store(value);
            },
        )
    }

    /// Writes one element.
    #[inline(always)]
    #[track_caller]
    pub fn store(self, value: T) {
        primitive!(
            ptx = ptx_store!("st.global", T, reg64, self.address, value),
            sim = crate::sim::global::store(self.address, value),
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

impl<T> Clone for Global<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Global<T> {}

impl<T> fmt::Debug for Global<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Global({:#x})", self.address)
    }
}
