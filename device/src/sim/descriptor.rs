//! wgmma's matrix descriptors: how an operand lies in shared memory.

use super::fault::{Checked, require};
use super::order::Agent;
use super::product::{depth, widen};
use super::shared::Mode;
use super::state::Cluster;
use crate::DType;
use crate::tma::Swizzle;

/// An operand of wgmma in shared memory. Its depth is always 32 bytes.
#[derive(Clone, Copy)]
pub(crate) struct Operand {
    pub descriptor: u64,
    /// Whether M or N, and not K, is the contiguous dimension.
    pub transposed: bool,
}

struct Descriptor {
    start: u32,
    leading: u32,
    stride: u32,
    swizzle: Swizzle,
}

impl Descriptor {
    fn decode(bits: u64) -> Checked<Self> {
        const FIELDS: u64 = 3 << 62 | 0x3fff << 32 | 0x3fff << 16 | 0x3fff;
        require!(
            bits & !FIELDS == 0,
            IllegalInstruction,
            "descriptor {bits:#018x} has reserved bits set, or a base offset, which is not modelled"
        );
        let field = |shift: u32| (bits >> shift & 0x3fff) as u32 * 16;
        let modes = [Swizzle::None, Swizzle::Bytes128, Swizzle::Bytes64, Swizzle::Bytes32];
        let swizzle = modes[(bits >> 62) as usize];
        Ok(Self { start: field(0), leading: field(16), stride: field(32), swizzle })
    }

    /// Where the first or second 16 bytes of the depth of `row` are.
    fn k_major(&self, row: u32, half: u32) -> u32 {
        let width = self.swizzle.row_bytes();
        let next_half = if self.swizzle == Swizzle::None { self.leading } else { 16 };
        self.address(row % 8 * width + row / 8 * self.stride + half * next_half)
    }

    /// Where the elements of rows `8 * group..` at depth `k` are.
    fn mn_major(&self, group: u32, k: u32) -> u32 {
        let width = self.swizzle.row_bytes();
        let (next_rows, next_depth) = match self.swizzle {
            Swizzle::None => (self.stride, self.leading),
            _ => (self.leading, self.stride),
        };
        let along = group * 16 % width + group * 16 / width * next_rows;
        self.address(along + k % 8 * width + k / 8 * next_depth)
    }

    /// The swizzle acts on the address itself, wherever in its pattern the operand starts.
    fn address(&self, offset: u32) -> u32 {
        self.swizzle.apply(self.start + offset)
    }
}

/// Swaps the axes of a row-major matrix.
fn transpose(values: &[f32], columns: usize) -> Vec<f32> {
    let rows = values.len() / columns;
    let mut result = vec![0.0; values.len()];
    for (row, values) in values.chunks_exact(columns).enumerate() {
        for (column, &value) in values.iter().enumerate() {
            result[column * rows + row] = value;
        }
    }
    result
}

impl Cluster<'_> {
    /// Reads an operand of `rows` rows (M or N) into a dense matrix, whose contiguous dimension is
    /// the rows if `transposed` and the depth otherwise.
    pub(super) fn read_operand(
        &mut self,
        operand: Operand,
        input: DType,
        rows: usize,
        transposed: bool,
        engine: Agent,
    ) -> Checked<Vec<f32>> {
        let descriptor = Descriptor::decode(operand.descriptor)?;
        let groups = rows as u32 / 8;
        let mut chunks = vec![[0u32; 4]; 2 * rows];
        for (index, chunk) in (0..).zip(&mut chunks) {
            let address = match operand.transposed {
                true => descriptor.mn_major(index % groups, index / groups),
                false => descriptor.k_major(index / 2, index % 2),
            };
            let span = self.span(address, 16, 16)?;
            *chunk = bytemuck::pod_read_unaligned(self.access(
                span,
                Mode::AsyncRead,
                self.current,
                engine,
            )?);
        }
        let depth = depth(input);
        let mut values = vec![0.0; rows * depth];
        widen(input, chunks.as_flattened(), &mut values);
        Ok(match (operand.transposed, transposed) {
            (true, false) => transpose(&values, rows),
            (false, true) => transpose(&values, depth),
            _ => values,
        })
    }
}
