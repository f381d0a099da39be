//! Where the elements of one tensor are.

use core::mem::offset_of;

use warpsmith_device::{DType, Global, Param, rolled};

use crate::index::{Divisor, MAX_RANK, merged_axes};

#[repr(C, align(16))]
#[derive(Clone, Copy, Debug)]
struct Axis {
    size: Divisor,
    stride: u32,
}

#[repr(C, align(16))]
#[derive(Clone, Copy, Debug)]
struct Header {
    base: Global<u8>,
    rank: u32,
    dtype: DType,
}

/// A tensor, as a function from a position in row-major order to an address.
///
/// Each operand merges its own axes, whatever the others look like: a contiguous tensor has one, and
/// a per-channel bias two. The innermost is its *row*. All arithmetic is in 32 bits; the host cuts a
/// larger problem into pieces.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Operand {
    header: Header,
    /// Innermost first.
    axes: [Axis; MAX_RANK],
}

impl Operand {
    /// The most positions that one launch may cover, and the largest offset that it may reach.
    pub const MAX_EXTENT: usize = 1 << 30;

    /// Describes the view at `base`, which is not empty and within [`Self::MAX_EXTENT`].
    pub fn new(base: Global<u8>, dtype: DType, shape: &[usize], strides: &[usize]) -> Self {
        let endless = const { Divisor::new(Divisor::LIMIT) };
        let mut axes = [Axis { size: endless, stride: 0 }; MAX_RANK];
        let mut rank = 1;
        for (index, (size, [stride])) in merged_axes(shape, [strides]).enumerate() {
            axes[index] = Axis { size: Divisor::new(size as u32), stride: stride as u32 };
            // Broadcasting along the outermost axes needs no arithmetic: the rest wraps around.
            if stride != 0 {
                rank = index as u32 + 1;
            }
        }
        Operand { header: Header { base, rank, dtype }, axes }
    }

    /// The number of elements in a row.
    pub fn row_len(&self) -> u32 {
        self.axes[0].size.get()
    }

    /// If its elements are neighbours in memory, how many would fit before it in its cache line.
    pub fn dense_lead(&self) -> Option<u32> {
        const CACHE_LINE: u64 = 128;
        let Header { base, rank, dtype } = self.header;
        let lead = base.address() % CACHE_LINE / dtype.size() as u64;
        (rank == 1 && self.axes[0].stride == 1).then_some(lead as u32)
    }

    /// Whether it is made of aligned packs of `width` neighbours.
    pub fn is_made_of_packs(&self, width: u32) -> bool {
        let Header { base, rank, dtype } = self.header;
        self.axes[0].stride == 1
            && self.row_len().is_multiple_of(width)
            && base.address().is_multiple_of(u64::from(width) * dtype.size() as u64)
            && self.axes[1..rank as usize].iter().all(|axis| axis.stride.is_multiple_of(width))
    }
}

/// An [`Operand`] as a kernel uses it. The outer axes stay among the parameters until they are needed.
pub struct Locator<'a> {
    header: Header,
    row: Axis,
    axes: Param<'a, [Axis; MAX_RANK]>,
}

/// The part of a row that starts at some position.
#[derive(Clone, Copy)]
pub(super) struct Run {
    pub offset: u32,
    pub len: u32,
}

impl<'a> Locator<'a> {
    /// Reads what every access needs.
    #[inline(always)]
    pub fn new(operand: Param<'a, Operand>) -> Self {
        let axes = operand.field::<[Axis; MAX_RANK]>(offset_of!(Operand, axes));
        let header = operand.field(offset_of!(Operand, header)).load();
        Locator { header, row: axes.at(0).load(), axes }
    }

    #[inline(always)]
    pub(super) fn dtype(&self) -> DType {
        self.header.dtype
    }

    #[inline(always)]
    pub(super) fn base<T>(&self) -> Global<T> {
        self.header.base.cast()
    }

    /// The distance between neighbours in a row.
    #[inline(always)]
    pub(super) fn step(&self) -> u32 {
        self.row.stride
    }

    #[inline(always)]
    pub(super) fn is_one_row(&self) -> bool {
        self.header.rank == 1
    }

    /// The rest of the row that holds `position`.
    #[inline(always)]
    pub(super) fn run_from(&self, position: u32) -> Run {
        let (outer, column) = self.row.size.div_rem(position);
        let [offset] = self.add_axes(1, [outer], [column * self.row.stride]);
        Run { offset, len: self.row.size.get() - column }
    }

    /// The offset of each position.
    #[inline(always)]
    pub(super) fn offsets<const N: usize>(&self, positions: [u32; N]) -> [u32; N] {
        self.add_axes(0, positions, [0; N])
    }

    #[inline(always)]
    fn add_axes<const N: usize>(&self, first: u32, mut rest: [u32; N], mut offsets: [u32; N]) -> [u32; N] {
        for index in rolled(first..self.header.rank) {
            let axis = self.axes.at(index).load();
            for i in 0..N {
                let (quotient, coordinate) = axis.size.div_rem(rest[i]);
                rest[i] = quotient;
                offsets[i] += coordinate * axis.stride;
            }
        }
        offsets
    }
}
