//! Where the elements of one tensor are.

use core::mem::offset_of;

use warpsmith_device::{DType, Global, Param, rolled};

use crate::index::{Divisor, MAX_RANK, merged_axes};

/// What happens to the offset each time an axis wraps around.
#[repr(C, align(16))]
#[derive(Clone, Copy, Debug)]
struct Carry {
    /// The positions from one wrap to the next.
    period: Divisor,
    /// The next axis's stride, less the distance that this one has gone. It may wrap below zero.
    jump: u32,
}

type Carries = [Carry; MAX_RANK - 1];

#[repr(C, align(16))]
#[derive(Clone, Copy, Debug)]
struct Header {
    base: Global<u8>,
    /// The distance between neighbours in a row.
    step: u32,
    carries: u16,
    dtype: DType,
}

/// A tensor, as a function from a position in row-major order to an address.
///
/// The offset is `position * step + Σ (position / period) * jump`, with a term for each axis but the
/// outermost. Each operand merges its own axes, whatever the others look like, so a contiguous one
/// has no term at all. The innermost axis is its *row*.
///
/// All arithmetic is in 32 bits; the host cuts a larger problem into pieces.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Operand {
    header: Header,
    /// Innermost first. Those past the header's count never wrap.
    carries: Carries,
}

impl Operand {
    /// The most positions that one launch may cover, and the largest offset that it may reach.
    pub const MAX_EXTENT: usize = 1 << 30;

    /// Describes a contiguous view at `base`.
    #[inline]
    pub fn dense(base: Global<u8>, dtype: DType) -> Self {
        const NEVER: Carry = Carry { period: Divisor::new(Divisor::LIMIT), jump: 0 };
        Operand { header: Header { base, step: 1, carries: 0, dtype }, carries: [NEVER; _] }
    }

    /// Describes the view at `base`, which is not empty and within [`Self::MAX_EXTENT`].
    pub fn new(base: Global<u8>, dtype: DType, shape: &[usize], strides: &[usize]) -> Self {
        let mut axes =
            merged_axes(shape, [strides]).map(|(size, [stride])| (size as u32, stride as u32));
        let (mut size, mut stride) = axes.next().unwrap_or((1, 1));
        let (Operand { mut header, mut carries }, mut period) = (Self::dense(base, dtype), 1);
        header.step = stride;
        for (carry, outer) in carries.iter_mut().zip(axes) {
            period *= size;
            *carry =
                Carry { period: Divisor::new(period), jump: outer.1.wrapping_sub(size * stride) };
            header.carries += 1;
            (size, stride) = outer;
        }
        Operand { header, carries }
    }

    /// The number of elements in a row; with only one row, more than any launch covers.
    pub fn row_len(&self) -> u32 {
        self.carries[0].period.get()
    }

    /// If its elements are neighbours in memory, how many would fit before it in its cache line.
    pub fn dense_lead(&self) -> Option<u32> {
        const CACHE_LINE: u64 = 128;
        let Header { base, step, carries, dtype } = self.header;
        let lead = base.address() % CACHE_LINE / dtype.size() as u64;
        (carries == 0 && step == 1).then_some(lead as u32)
    }

    /// Whether it is made of aligned packs of `width` neighbours, a power of two.
    pub fn is_made_of_packs(&self, width: u32) -> bool {
        let Header { base, step, dtype, .. } = self.header;
        step == 1
            && self.row_len().is_multiple_of(width)
            && base.address().is_multiple_of(u64::from(width) * dtype.size() as u64)
            && self.carries.iter().all(|carry| carry.jump.is_multiple_of(width))
    }
}

/// An [`Operand`] as a kernel uses it. The outer axes stay among the parameters until they are needed.
pub struct Locator<'a> {
    header: Header,
    row: Carry,
    carries: Param<'a, Carries>,
}

/// The part of a row that starts at some position.
#[derive(Clone, Copy)]
pub(super) struct RowRest {
    pub offset: u32,
    pub len: u32,
}

impl<'a> Locator<'a> {
    /// Reads what every access needs.
    #[inline(always)]
    pub fn new(operand: Param<'a, Operand>) -> Self {
        // SAFETY: these are the types of the two fields.
        let (header, carries) = unsafe {
            let header = operand.field::<Header>(offset_of!(Operand, header));
            (header.load(), operand.field::<Carries>(offset_of!(Operand, carries)))
        };
        Locator { header, row: carries.at(0).load(), carries }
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
        self.header.step
    }

    #[inline(always)]
    pub(super) fn row_len(&self) -> u32 {
        self.row.period.get()
    }

    /// The rest of the row that holds `position`.
    #[inline(always)]
    pub(super) fn run_from(&self, position: u32) -> RowRest {
        let Carry { period, jump } = self.row;
        let (row, column) = period.div_rem(position);
        let inner = position.wrapping_mul(self.step()).wrapping_add(row.wrapping_mul(jump));
        let [offset] = self.add_carries(1, &[position], [inner]);
        RowRest { offset, len: period.get() - column }
    }

    /// The offset of each position.
    #[inline(always)]
    pub(super) fn offsets<const N: usize>(&self, positions: &[u32; N]) -> [u32; N] {
        let mut offsets = [0; N];
        for i in 0..N {
            offsets[i] = positions[i].wrapping_mul(self.step());
        }
        self.add_carries(0, positions, offsets)
    }

    #[inline(always)]
    fn add_carries<const N: usize>(
        &self,
        first: u32,
        positions: &[u32; N],
        mut offsets: [u32; N],
    ) -> [u32; N] {
        for index in rolled(first..self.header.carries.into()) {
            let Carry { period, jump } = self.carries.at(index).load();
            for i in 0..N {
                offsets[i] =
                    offsets[i].wrapping_add(period.quotient(positions[i]).wrapping_mul(jump));
            }
        }
        offsets
    }
}
