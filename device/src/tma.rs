//! The tensor memory accelerator: one thread moves a whole tile. Needs sm_90a.

use crate::{Global, Mbarrier, Param, Shared};

/// How the 16-byte pieces of a tile's rows are permuted in shared memory, to spread them over the
/// banks. A swizzled tile has rows of that many bytes, and is aligned to eight of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Swizzle {
    /// Rows lie one after another, unchanged.
    None,
    /// Rows of 32 bytes.
    Bytes32,
    /// Rows of 64 bytes.
    Bytes64,
    /// Rows of 128 bytes.
    Bytes128,
}

impl Swizzle {
    /// The width of a row in bytes; one piece where there is no swizzle.
    #[inline(always)]
    pub const fn row_bytes(self) -> u32 {
        16 << self as u32
    }

    /// Where the byte at `offset` of an aligned tile really lies.
    #[inline(always)]
    pub const fn apply(self, offset: u32) -> u32 {
        offset ^ (offset >> 3 & (self.row_bytes() - 16))
    }
}

/// What the copy engine needs to know of an element.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TmaElement {
    /// Two bytes, copied as they are.
    Bits16,
    /// Four bytes, copied as they are.
    Bits32,
    /// An f32 that a load rounds to the nearest TF32, ties to even.
    Tf32,
}

impl TmaElement {
    /// The size in bytes.
    pub const fn size(self) -> usize {
        match self {
            TmaElement::Bits16 => 2,
            TmaElement::Bits32 | TmaElement::Tf32 => 4,
        }
    }
}

/// A tensor in global memory and the tile that one copy moves. Axis 0 is the contiguous one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TensorMapSpec {
    /// The first element, aligned to 16 bytes.
    pub address: u64,
    /// The type of the elements.
    pub element: TmaElement,
    /// The number of axes, 1 to 5. Later entries of the arrays are ignored.
    pub rank: usize,
    /// Elements along each axis. Beyond them, loads give zeros and stores do nothing, except that
    /// a store always writes whole 16-byte pieces: it overruns a row that ends within one.
    pub shape: [u64; 5],
    /// Bytes between neighbours along each axis, a multiple of 16. Entry 0 is ignored.
    pub strides: [u64; 5],
    /// Elements of a tile along each axis, at most 256. Axis 0 spans a multiple of 16 bytes.
    pub tile: [u32; 5],
    /// The tile's layout in shared memory.
    pub swizzle: Swizzle,
    /// Makes it a map for [`load_pixels`], whose axes are channels, columns, rows and images. A tile
    /// is then `tile[0]` channels of `tile[1]` pixels, at most 1024.
    pub walk: Option<PixelWalk>,
}

/// The order in which [`load_pixels`] visits pixels: along a row, down the rows, and from image to
/// image. Pairs are across and down.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PixelWalk {
    /// Where it starts in each row and image.
    pub first: [i8; 2],
    /// How far it may go past an image's last pixel.
    pub overhang: [i8; 2],
    /// The distance between the pixels, 1 to 8.
    pub steps: [u8; 2],
}

impl TensorMapSpec {
    /// A tensor of `RANK` axes. The arguments are the fields of the same names.
    pub fn new<const RANK: usize>(
        address: u64,
        element: TmaElement,
        shape: [u64; RANK],
        strides: [u64; RANK],
        tile: [u32; RANK],
        swizzle: Swizzle,
    ) -> Self {
        const { assert!(RANK >= 1 && RANK <= 5, "a tensor map has 1 to 5 axes") };
        fn padded<T: Copy + Default>(values: &[T]) -> [T; 5] {
            core::array::from_fn(|axis| values.get(axis).copied().unwrap_or_default())
        }
        let (shape, strides, tile) = (padded(&shape), padded(&strides), padded(&tile));
        Self { address, element, rank: RANK, shape, strides, tile, swizzle, walk: None }
    }
}

/// An encoded [`TensorMapSpec`]. It lies at a multiple of 64 bytes in the kernel's parameters.
#[repr(C, align(16))]
#[derive(Clone, Copy, Debug, Default)]
pub struct TensorMap(#[doc(hidden)] pub [u64; 16]);

/// Expands `$op` for the rank of `$at`, with the coordinates between `$before` and `$after`.
#[cfg(target_arch = "nvptx64")]
macro_rules! tensor_copy {
    ($at:ident, $op:literal, $($rest:tt)*) => {
        tensor_copy!("cp.async.bulk.tensor", $at, $op, $($rest)*)
    };
    ($name:literal, $at:ident, $op:literal, $before:literal, $after:literal, $($operands:tt)*) => {
        match *$at.as_slice() {
            [a] => ptx!(concat!($name, ".1d.", $op, $before, "{{{}}}", $after), in(reg32) a, $($operands)*),
            [a, b] => ptx!(concat!($name, ".2d.", $op, $before, "{{{}, {}}}", $after), in(reg32) a, in(reg32) b, $($operands)*),
            [a, b, c] => ptx!(concat!($name, ".3d.", $op, $before, "{{{}, {}, {}}}", $after), in(reg32) a, in(reg32) b, in(reg32) c, $($operands)*),
            [a, b, c, d] => ptx!(concat!($name, ".4d.", $op, $before, "{{{}, {}, {}, {}}}", $after), in(reg32) a, in(reg32) b, in(reg32) c, in(reg32) d, $($operands)*),
            [a, b, c, d, e] => ptx!(concat!($name, ".5d.", $op, $before, "{{{}, {}, {}, {}, {}}}", $after), in(reg32) a, in(reg32) b, in(reg32) c, in(reg32) d, in(reg32) e, $($operands)*),
            _ => unreachable!(),
        }
    };
}

/// Fetches a tensor map ahead of its first use.
#[inline(always)]
#[track_caller]
pub fn prefetch_map(map: Param<TensorMap>) {
    primitive!(
        ptx = ptx!("prefetch.tensormap [{}];", in(reg64) map.generic_address()),
        sim = crate::sim::thread::require_hopper("prefetch.tensormap")
    )
}

/// Starts bringing the tile at `at` into L2, and does not wait. It races with nothing, so it may come
/// before the wait for the previous kernel.
#[inline(always)]
#[track_caller]
pub fn prefetch<const RANK: usize>(map: Param<TensorMap>, at: [i32; RANK]) {
    primitive!(
        ptx = tensor_copy!(
            "cp.async.bulk.prefetch.tensor", at, "L2.global", " [{map}, ", "];",
            map = in(reg64) map.generic_address()
        ),
        sim = crate::sim::tma::prefetch_tile(map.generic_address(), &at),
    )
}

/// Starts loading the tile whose first element is `at`; `at[0]` is a multiple of 16 bytes.
/// `to` is aligned to 128 bytes. The whole tile's bytes count on `done`, zero fill included.
#[inline(always)]
#[track_caller]
pub fn load<const RANK: usize>(
    to: Shared<u8>,
    map: Param<TensorMap>,
    at: [i32; RANK],
    done: Mbarrier,
) {
    primitive!(
        ptx = tensor_copy!(
            at, "shared::cluster.global.mbarrier::complete_tx::bytes", " [{to}], [{map}, ", "], [{done}];",
            to = in(reg32) to.address(), map = in(reg64) map.generic_address(), done = in(reg32) done.address()
        ),
        sim = crate::sim::tma::load_tile(
            to.address(),
            map.generic_address(),
            &at,
            done.address(),
            None
        ),
    )
}

/// Starts loading a tile of a map with a [`PixelWalk`]: the engine's *im2col* mode. `at` is a place on the
/// walk, and each pixel is read from `shift` further across and down. Otherwise it is as [`load_with`].
#[inline(always)]
#[track_caller]
pub fn load_pixels(
    to: Shared<u8>,
    map: Param<TensorMap>,
    at: [i32; 4],
    shift: [u8; 2],
    done: Mbarrier,
    multicast: Option<u16>,
) {
    let (to, map, done) = (to.address(), map.generic_address(), done.address());
    primitive!(
        ptx = match multicast {
            None => ptx!(
                "cp.async.bulk.tensor.4d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes [{}], [{}, {{{}, {}, {}, {}}}], [{}], {{{}, {}}};",
                in(reg32) to, in(reg64) map, in(reg32) at[0], in(reg32) at[1], in(reg32) at[2], in(reg32) at[3],
                in(reg32) done, in(reg16) u16::from(shift[0]), in(reg16) u16::from(shift[1])
            ),
            Some(blocks) => ptx!(
                "cp.async.bulk.tensor.4d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes.multicast::cluster [{}], [{}, {{{}, {}, {}, {}}}], [{}], {{{}, {}}}, {};",
                in(reg32) to, in(reg64) map, in(reg32) at[0], in(reg32) at[1], in(reg32) at[2], in(reg32) at[3],
                in(reg32) done, in(reg16) u16::from(shift[0]), in(reg16) u16::from(shift[1]), in(reg16) blocks
            ),
        },
        sim = crate::sim::tma::load_pixels(to, map, at, shift, done, multicast),
    )
}

/// How long L2 should keep what a load brings in.
///
/// The values are those that CUTLASS passes. `createpolicy` cannot make the first: with its
/// `evict_normal`, tiles that many blocks read load a third more slowly.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u64)]
#[non_exhaustive]
pub enum CachePolicy {
    /// As long as anything else.
    Normal = 0x1000_0000_0000_0000,
    /// No longer than it must: for data that is read once.
    EvictFirst = 0x12f0_0000_0000_0000,
}

/// As [`load`], under a cache policy. With `multicast`, it loads into `to` and onto `done` of every
/// block of the cluster whose bit is set.
#[inline(always)]
#[track_caller]
pub fn load_with<const RANK: usize>(
    to: Shared<u8>,
    map: Param<TensorMap>,
    at: [i32; RANK],
    done: Mbarrier,
    multicast: Option<u16>,
    policy: CachePolicy,
) {
    let (to, map, done) = (to.address(), map.generic_address(), done.address());
    primitive!(
        ptx = match multicast {
            None => tensor_copy!(
                at, "shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint", " [{to}], [{map}, ", "], [{done}], {policy};",
                to = in(reg32) to, map = in(reg64) map, done = in(reg32) done, policy = in(reg64) policy as u64
            ),
            Some(blocks) => tensor_copy!(
                at, "shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster.L2::cache_hint", " [{to}], [{map}, ", "], [{done}], {blocks}, {policy};",
                to = in(reg32) to, map = in(reg64) map, done = in(reg32) done, blocks = in(reg16) blocks, policy = in(reg64) policy as u64
            ),
        },
        sim = crate::sim::tma::load_tile(to, map, &at, done, multicast),
    )
}

/// Starts storing a tile at `at`, which is not negative. Its writers call [`fence_shared`] first.
#[inline(always)]
#[track_caller]
pub fn store<const RANK: usize>(map: Param<TensorMap>, at: [i32; RANK], from: Shared<u8>) {
    primitive!(
        ptx = tensor_copy!(
            at, "global.shared::cta.bulk_group", " [{map}, ", "], [{from}];",
            map = in(reg64) map.generic_address(), from = in(reg32) from.address()
        ),
        sim = crate::sim::tma::store_tile(from.address(), map.generic_address(), &at),
    )
}

/// Starts loading `bytes` contiguous bytes. The size and both addresses are multiples of 16.
#[inline(always)]
#[track_caller]
pub fn load_bytes(to: Shared<u8>, from: Global<u8>, bytes: u32, done: Mbarrier) {
    primitive!(
        ptx = ptx!(
            "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [{}], [{}], {}, [{}];",
            in(reg32) to.address(), in(reg64) from.address(), in(reg32) bytes, in(reg32) done.address()
        ),
        sim = crate::sim::tma::load_bytes(to.address(), from.address(), bytes, done.address()),
    )
}

/// Starts storing `bytes` contiguous bytes. The size and both addresses are multiples of 16.
#[inline(always)]
#[track_caller]
pub fn store_bytes(to: Global<u8>, from: Shared<u8>, bytes: u32) {
    primitive!(
        ptx = ptx!(
            "cp.async.bulk.global.shared::cta.bulk_group [{}], [{}], {};",
            in(reg64) to.address(), in(reg32) from.address(), in(reg32) bytes
        ),
        sim = crate::sim::tma::store_bytes(to.address(), from.address(), bytes),
    )
}

/// Closes a group: the stores that this thread has started since the last one.
#[inline(always)]
#[track_caller]
pub fn commit_stores() {
    primitive!(ptx = ptx!("cp.async.bulk.commit_group;"), sim = crate::sim::tma::commit())
}

/// Waits until at most `PENDING` of this thread's groups still read shared memory.
/// A block must not exit while any does.
#[inline(always)]
#[track_caller]
pub fn wait_stores<const PENDING: u32>() {
    primitive!(
        ptx = ptx!("cp.async.bulk.wait_group.read {};", const PENDING),
        sim = crate::sim::tma::wait(PENDING)
    )
}

/// Shows this thread's writes to shared memory to the copy engine and to `wgmma`.
/// It comes between the writes and the barrier that hands them over.
#[inline(always)]
#[track_caller]
pub fn fence_shared() {
    primitive!(
        ptx = ptx!("fence.proxy.async.shared::cta;"),
        sim = crate::sim::shared::fence_proxy()
    )
}
