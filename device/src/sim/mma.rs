//! The warp-wide matrix instructions: `ldmatrix`, `stmatrix` and `mma.sync`.

use std::ops::Range;

use bytemuck::{bytes_of, bytes_of_mut, cast};

use super::collective::{Group, exchange};
use super::fault::{Checked, require};
use super::product::{a_position, d_position, depth, multiply_add, widen};
use super::shared::Mode;
use super::state::{Cluster, WARP};
use crate::{Arch, DType};

/// An 8 by 8 matrix of 16-bit elements. As 32 words it is one register of each lane.
type Matrix = [[u16; 8]; 8];

fn transposed(matrix: Matrix) -> Matrix {
    std::array::from_fn(|row| matrix.map(|source| source[row]))
}

fn require_whole_warp(lanes: &Range<usize>) -> Checked {
    require!(lanes.len() == WARP, Divergence, "a matrix instruction in a partial warp");
    Ok(())
}

impl Cluster<'_> {
    /// The row whose address is in the last word that `lane` posted.
    fn matrix_row(&mut self, lane: usize, mode: Mode) -> Checked<&mut [u8]> {
        let last = std::mem::replace(&mut self.current, lane);
        let span = self.span(self.threads[lane].mailbox[4], 16, 16)?;
        self.access(span, mode, lane, self.warp_agent(lane))?;
        // A violation has returned above, and is blamed on the lane that gave the address.
        self.current = last;
        Ok(self.blocks[span.rank].shared.bytes(span.offset, 16))
    }
}

/// `ldmatrix`, of `N` matrices.
#[inline]
#[track_caller]
pub(crate) fn load_matrices<const N: usize>(row: u32, transpose: bool) -> [u32; N] {
    let mut registers = [0; N];
    load_into(&mut registers, row, transpose);
    registers
}

#[track_caller]
fn load_into(registers: &mut [u32], row: u32, transpose: bool) {
    let count = registers.len();
    let mailbox = exchange(Group::Warp, "ldmatrix", &[0, 0, 0, 0, row], |cluster, lanes| {
        require_whole_warp(&lanes)?;
        for index in 0..count {
            let mut matrix = Matrix::default();
            for (lane, row) in (lanes.start + 8 * index..).zip(&mut matrix) {
                bytes_of_mut(row).copy_from_slice(cluster.matrix_row(lane, Mode::Read)?);
            }
            let words: [u32; WARP] = cast(if transpose { transposed(matrix) } else { matrix });
            for (lane, word) in cluster.threads[lanes.clone()].iter_mut().zip(words) {
                lane.mailbox[index] = word;
            }
        }
        Ok(())
    });
    registers.copy_from_slice(&mailbox[..count]);
}

/// `stmatrix`, of one matrix for each register.
#[track_caller]
pub(crate) fn store_matrices(row: u32, registers: &[u32], transpose: bool) {
    let mut operands = [row; 5];
    operands[..registers.len()].copy_from_slice(registers);
    exchange(Group::Warp, "stmatrix", &operands, |cluster, lanes| {
        cluster.require_tier(Arch::Sm90a, "stmatrix")?;
        require_whole_warp(&lanes)?;
        for index in 0..registers.len() {
            let word = |lane: usize| cluster.threads[lanes.start + lane].mailbox[index];
            let matrix: Matrix = cast(std::array::from_fn::<u32, WARP, _>(word));
            let matrix = if transpose { transposed(matrix) } else { matrix };
            for (lane, row) in (lanes.start + 8 * index..).zip(&matrix) {
                cluster.matrix_row(lane, Mode::Write)?.copy_from_slice(bytes_of(row));
            }
        }
        Ok(())
    });
}

/// `mma.sync` of shape m16n8, 32 bytes deep: `c + a * b`.
#[track_caller]
pub(crate) fn multiply(input: DType, a: [u32; 4], b: [u32; 2], c: [f32; 4]) -> [f32; 4] {
    let mut operands = [0; 10];
    operands[..4].copy_from_slice(&c.map(f32::to_bits));
    operands[4..8].copy_from_slice(&a);
    operands[8..].copy_from_slice(&b);
    let mailbox = exchange(Group::Warp, "mma", &operands, |cluster, lanes| {
        if input != DType::F16 {
            cluster.require_tier(Arch::Sm80, "mma on bf16 or TF32")?;
        }
        require_whole_warp(&lanes)?;
        let lanes = &mut cluster.threads[lanes];

        let (mut a_words, mut b_words, mut d) = ([[0; 8]; 16], [[0; 8]; 8], [[0.0; 8]; 16]);
        for (lane, thread) in lanes.iter().enumerate() {
            for register in 0..4 {
                let (row, column) = d_position(lane, register);
                d[row][column] = f32::from_bits(thread.mailbox[register]);
                let (row, word) = a_position(lane, register);
                a_words[row][word] = thread.mailbox[4 + register];
            }
            b_words[lane / 4][lane % 4] = thread.mailbox[8];
            b_words[lane / 4][lane % 4 + 4] = thread.mailbox[9];
        }
        let depth = depth(input);
        let (mut a, mut b_columns) = ([0.0; 16 * 16], [0.0; 8 * 16]);
        widen(input, a_words.as_flattened(), &mut a[..16 * depth]);
        widen(input, b_words.as_flattened(), &mut b_columns[..8 * depth]);
        let b: [[f32; 8]; 16] =
            std::array::from_fn(|k| std::array::from_fn(|column| b_columns[column * depth + k]));
        multiply_add(d.as_flattened_mut(), &a, b.as_flattened(), depth, 8);

        for (lane, thread) in lanes.iter_mut().enumerate() {
            for register in 0..4 {
                let (row, column) = d_position(lane, register);
                thread.mailbox[register] = d[row][column].to_bits();
            }
        }
        Ok(())
    });
    std::array::from_fn(|register| f32::from_bits(mailbox[register]))
}
